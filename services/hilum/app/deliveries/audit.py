"""Takes one delivery's audit a step further: starts its job, or deals with that job's end."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy.orm import Session

from hilum.app.access.activity import HILUM
from hilum.app.app import App
from hilum.app.database.tables import Delivery, Site, now
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.comparisons import comparisons_for, unread_before
from hilum.app.deliveries.corrections import Overlap, overlap_of, reviews_of_the_sent_back
from hilum.app.deliveries.erasure import was_swept_since
from hilum.app.deliveries.options import SiteSettingsError, job_for
from hilum.app.deliveries.records import accepted_collection
from hilum.app.deliveries.results import Ending, ending_of, publish, refusal
from hilum.app.jobs.records import Outcome, Record
from hilum.app.logs import log_error
from hilum.app.options.locations import ServerLocator
from hilum.app.reasons import anonymous_reason, full_reason
from hilum.domain.errors import InputError, OutageError, OverloadedError, UnavailableError, UnreadableRecordError
from hilum.domain.specs import Job
from hilum.engine import layout
from hilum.engine.store import KEEPS_LOSING, get_if_there
from hilum.ingestion.collections import collection_names, forget_if_damaged, keep_accepted_images

_MOST_CRASHES = 3
_LONGEST_WAIT = timedelta(seconds=30)
"""For an earlier delivery that is being audited beside it. After that, its result is provisional."""


class _SupersededError(Exception):
    """The delivery has changed or gone since its audit began."""


class DeliveryAudit:
    def __init__(self, app: App, delivery: Delivery, job_id: str) -> None:
        self._app = app
        self._store = app.store
        self._delivery = delivery
        self._job_id = job_id
        self._has_webhook = bool(app.settings.webhook_url)

    @contextmanager
    def _changing(self) -> Iterator[tuple[Session, Delivery]]:
        with self._app.database.writing() as session:
            delivery = session.get(Delivery, self._delivery.id)
            if delivery is None or delivery.running_job != self._job_id:
                raise _SupersededError
            yield session, delivery

    def _end(self, ending: Ending) -> None:
        with self._changing() as (session, delivery):
            publish(session, delivery, ending, is_provisional=False, has_webhook=self._has_webhook)

    def _refuse(self, error: BaseException) -> None:
        if not isinstance(error, InputError | SiteSettingsError):
            log_error("cannot audit a delivery", error, job=self._job_id)
        reason = full_reason(error, ServerLocator(self._store, ()).outward)
        self._end(refusal(anonymous_reason(error), reason, bad_input=isinstance(error, InputError)))

    def _job(self) -> Job:
        forget_if_damaged(self._store, self._delivery.title)
        if self._delivery.version != self._delivery.last_version:
            keep_accepted_images(self._store, self._delivery.title, accepted_collection(self._delivery.title))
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

    def _repeat(self, correcting: Overlap | None = None) -> None:
        """Nobody has seen this job's result. Its successor finds every image in the cache."""
        with self._changing() as (session, delivery):
            if correcting and (old := session.get(Delivery, correcting.earlier.id)) and old.state == "audited":
                lifecycle.replace(session, old, delivery, HILUM)
                delivery.remark = correcting.remark
            lifecycle.start_audit(delivery, has_waited=delivery.has_waited or not correcting)
        self._app.jobs.remove(self._job_id)

    def _conclude(self, record: Record, outcome: Outcome) -> None:
        delivery = self._delivery
        has_lost_its_cache = KEEPS_LOSING in outcome.error
        if has_lost_its_cache and was_swept_since(self._app, record.created):
            self._repeat()
            return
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
        is_first = delivery.state == "auditing" and outcome.state == "succeeded"
        overlap = overlap_of(self._app, delivery, self._job_id, ending.shared) if is_first and ending.shared else None
        if overlap and overlap.is_correction:
            self._repeat(overlap)
            return
        inherited = reviews_of_the_sent_back(self._app, delivery, self._job_id) if is_first else []
        with self._changing() as (session, delivery):
            lifecycle.inherit_reviews(session, delivery, inherited)
            if overlap:
                delivery.remark = f"{delivery.remark} {overlap.remark}".strip()
            publish(session, delivery, ending, is_provisional=bool(unread), has_webhook=self._has_webhook)
            if delivery.is_outrun and delivery.state == "audited":
                delivery.is_provisional, delivery.is_read = True, False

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
