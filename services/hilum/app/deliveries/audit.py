"""Takes one delivery's audit a step further: starts its job, or deals with that job's end."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from hilum.app.access.activity import HILUM
from hilum.app.app import App
from hilum.app.database.tables import Delivery, Site, now
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.comparisons import comparisons_for, unread_before
from hilum.app.deliveries.options import SiteSettingsError, job_for
from hilum.app.deliveries.records import record_of
from hilum.app.deliveries.results import Ending, ending_of, last_result, publish, refusal
from hilum.app.jobs.records import Outcome, Record
from hilum.app.logs import log_error
from hilum.app.options.locations import ServerLocator
from hilum.app.reasons import anonymous_reason, full_reason
from hilum.domain.errors import InputError, OutageError, OverloadedError, UnavailableError, UnreadableRecordError
from hilum.domain.specs import Job
from hilum.engine import layout
from hilum.engine.store import get_if_there
from hilum.ingestion.collections import collection_names, forget_if_damaged

_MOST_CRASHES = 3
_LONGEST_WAIT = timedelta(seconds=30)
"""For an earlier delivery that is being audited beside it. After that, its result is provisional."""
_RESENT, _RESENT_IF_REFUSED = 0.8, 0.5
"""A delivery that has more than this share of an earlier one's images again is that one's correction."""


class _SupersededError(Exception):
    """The delivery has changed or gone since its audit began."""


def _corrected(session: Session, delivery: Delivery, shared: Counter[str]) -> Delivery | None:
    """One that was accepted may be in a training set, so only a person can have it replaced."""
    names = [title.removeprefix(f"{delivery.site}/") for title in shared]
    undecided = select(Delivery).filter_by(site=delivery.site, state="audited").where(Delivery.name.in_(names))
    for other in session.scalars(undecided):
        if result := last_result(session, other):
            record = record_of(result)
            figures = record.figures
            taken = (record.images or 0) - (figures.unfit or 0) - (figures.delivered_before or 0)
            share = _RESENT_IF_REFUSED if record.decision == "send_back" else _RESENT
            if shared[other.title] > share * max(taken, figures.kept or 0):
                return other
    return None


class DeliveryAudit:
    def __init__(self, app: App, delivery: Delivery, job_id: str) -> None:
        self._app = app
        self._store = app.store
        self._delivery = delivery
        self._job_id = job_id

    @contextmanager
    def _changing(self) -> Iterator[tuple[Session, Delivery]]:
        with self._app.database.writing() as session:
            delivery = session.get(Delivery, self._delivery.id)
            if delivery is None or delivery.running_job != self._job_id:
                raise _SupersededError
            yield session, delivery

    def _end(self, ending: Ending, *, is_provisional: bool = False) -> None:
        has_webhook = bool(self._app.settings.webhook_url)
        with self._changing() as (session, delivery):
            publish(session, delivery, ending, is_provisional=is_provisional, has_webhook=has_webhook)

    def _refuse(self, error: BaseException) -> None:
        if not isinstance(error, InputError | SiteSettingsError):
            log_error("cannot audit a delivery", error, job=self._job_id)
        reason = full_reason(error, ServerLocator(self._store, ()).outward)
        self._end(refusal(anonymous_reason(error), reason, bad_input=isinstance(error, InputError)))

    def _job(self) -> Job:
        forget_if_damaged(self._store, self._delivery.title)
        remembered = collection_names(self._store)
        with self._app.database.reading() as session:
            site = session.get_one(Site, self._delivery.site)
            compared = comparisons_for(session, self._delivery, remembered)
        return job_for(self._store, self._app.settings, site, self._delivery, compared)

    def _open(self) -> Job | None:
        """Tries are counted beforehand, since the sender's files may take the process down."""
        key = f"{layout.OPENING}/{self._delivery.id}"
        crashes = int(get_if_there(self._store, key) or 0)
        self._store.put(key, str(crashes + 1).encode())
        try:
            if crashes < _MOST_CRASHES:
                return self._job()
            self._end(refusal(f"Hilum died {crashes} times while opening it; give it more memory"))
        except (OutageError, _SupersededError):
            raise
        except BaseException as error:  # Polars reports a panic outside Exception
            self._refuse(error)
        finally:
            self._store.delete(key)
        return None

    def _start(self) -> None:
        if (job := self._open()) is None:
            return
        try:
            self._app.jobs.create(self._job_id, self._delivery.id, job)
        except (UnavailableError, OverloadedError):  # the store's trouble, so the next turn tries again
            raise
        except Exception as error:
            self._refuse(error)
            return
        self._app.wake()
        with self._changing() as (_, delivery):
            delivery.has_started = True

    def _repeat(self, *, instead_of: Delivery | None = None) -> None:
        """Nobody has seen this job's result. Its successor finds every image in the cache."""
        with self._changing() as (session, delivery):
            if instead_of and (old := session.get(Delivery, instead_of.id)) and old.state == "audited":
                lifecycle.replace(session, old, delivery, HILUM)
            lifecycle.start_audit(delivery, has_waited=delivery.has_waited or not instead_of)
        self._app.jobs.remove(self._job_id)

    def _conclude(self, record: Record, outcome: Outcome) -> None:
        delivery = self._delivery
        unread = record.job.delivered.unread if record.job.delivered and outcome.state == "succeeded" else 0
        if unread and delivery.state == "auditing" and not delivery.has_waited:
            with self._app.database.reading() as session:
                still_unread = unread_before(session, delivery)
            if not still_unread:
                self._repeat()
                return
            if all(other.state == "auditing" for other in still_unread) and now() - outcome.ended < _LONGEST_WAIT:
                return
        ending = ending_of(self._app.jobs, self._job_id, outcome)
        if ending.shared and delivery.state == "auditing":
            with self._app.database.reading() as session:
                old = _corrected(session, delivery, ending.shared)
            if old:
                self._repeat(instead_of=old)
                return
        self._end(ending, is_provisional=bool(unread))

    def _follow(self) -> None:
        try:
            record = self._app.jobs.find(self._job_id)
            if record is None:
                self._end(refusal("its audit was deleted"))
            elif outcome := self._app.jobs.outcome(self._job_id):
                self._conclude(record, outcome)
        except (UnreadableRecordError, ValueError, KeyError) as error:  # a damaged record or report stays so
            self._refuse(error)

    def advance(self) -> None:
        try:
            if self._delivery.has_started:
                self._follow()
            else:
                self._start()
        except _SupersededError:
            pass
        except Exception as error:
            log_error("the delivery will be tried again", error, job=self._job_id)
