"""Audits deliveries as they arrive. Every turn starts from the store, so a restart repeats and loses nothing."""

import json
import time
from collections.abc import Callable

from hilum.app import metrics
from hilum.app.deliveries.arrivals import Arrivals
from hilum.app.deliveries.index import write_index
from hilum.app.deliveries.notifier import Notifier
from hilum.app.deliveries.records import WITHHELD, Deliveries, Delivery, job_id_of
from hilum.app.jobs.records import Jobs, Outcome, now
from hilum.app.logs import log, log_error
from hilum.app.options.building import assemble_job
from hilum.app.options.config_file import CONFIG_NAME, ConfigFile, own_config, read_config
from hilum.app.options.locations import ServerLocator
from hilum.app.reasons import anonymous_reason
from hilum.domain.errors import InputError, OutageError, OverloadedError, UnavailableError, UnreadableRecordError
from hilum.domain.specs import DatasetOptions, Job
from hilum.engine import layout
from hilum.engine.places import S3, Place
from hilum.engine.records import unreadable_records
from hilum.engine.settings import Settings
from hilum.engine.store import get_if_there
from hilum.ingestion.collections import forget_if_damaged, is_remembered

_HISTORY = 10
"""The latest deliveries of a site that stand for its past."""
_MOST_CRASHES = 3
_NOT_A_ZIP = "only folders and zips can be read; unpack it, or ask for it as a zip"


class Watcher:
    def __init__(self, settings: Settings, jobs: Jobs, incoming: Place, wake: Callable[[], None]) -> None:
        self._settings = settings
        self._jobs = jobs
        self._store = jobs.store
        self._wake = wake
        self._arrivals = Arrivals(incoming, self._settings.quiet_seconds)
        self._records = Deliveries(self._store)
        self._known: dict[str, Delivery] = {}
        self._complete: list[tuple[str, str, Place]] = []
        self._notifier = Notifier(self._settings, self._save)
        self._unreadable: list[str] = []
        self._next_scan, self._index_is_stale = 0.0, True
        self._listed: tuple[set[str], list[str]] = set(), []

    def _save(self, delivery: Delivery) -> None:
        self._records.save(delivery)
        self._known[delivery.job_id], self._index_is_stale = delivery, True

    def _scan(self) -> None:
        stored = self._records.job_ids()  # deleting a record asks for its delivery to be audited again
        self._known = {job_id: d for job_id in stored if (d := self._known.get(job_id) or self._records.find(job_id))}
        found = self._arrivals.scan(lambda site, name: job_id_of(site, name) in stored)
        self._complete = [(site, name, place) for site, name, place, complete in found if complete]
        listed = stored, self._store.names(layout.AUDITS)  # the index links only to reports that have not expired
        self._index_is_stale = self._index_is_stale or listed != self._listed
        self._listed = listed
        metrics.DELIVERIES_WAITING.set(len(found))
        metrics.LAST_SCAN.set_to_current_time()

    def _configs(self, place: Place, locator: ServerLocator) -> list[ConfigFile]:
        """The site's file outranks the delivery's own, which may only say how to read it."""
        configs, site_file = [], place.parent / CONFIG_NAME
        if own := own_config(str(place), locator):
            own.options = {name: value for name, value in own.options.items() if name in DatasetOptions.model_fields}
            configs.append(own)
        if site_file.is_file():
            configs.append(read_config(locator.dataset(str(site_file), ""), locator, base=str(place)))
        return configs

    def _job(self, delivery: Delivery, place: Place) -> Job:
        if place.is_file() and place.suffix.lower() != ".zip":
            raise InputError.naming_nobody(_NOT_A_ZIP)
        roots = [str(place.parent), *(S3 + bucket.removeprefix(S3) for bucket in self._settings.buckets)]
        locator = ServerLocator(self._store, roots, self._settings.triton_models)
        configs = self._configs(place, locator)
        forget_if_damaged(self._store, delivery.title)
        earlier = sorted((d for d in self._known.values() if d.site == delivery.site), key=lambda d: d.arrived)
        history = [d.title for d in earlier if is_remembered(self._store, d.title)]
        defaults = {"anonymous": True, "collections": ["*"], "history": history[-_HISTORY:]}
        stated = {name for config in configs for name in config.options}
        flags = {name: value for name, value in defaults.items() if name not in stated}
        job = assemble_job("audit", [(delivery.title, str(place), configs, flags)], locator)
        return job.model_copy(update={"remember_as": delivery.title})

    def _read(self, delivery: Delivery, place: Place) -> Job | None:
        """Ends a delivery for which no job can be made.

        This opens the sender's files. Tries are counted beforehand, since one may take the process down.
        """
        key = f"{layout.OPENING}/{delivery.job_id}"
        crashes = int(get_if_there(self._store, key) or 0)
        self._store.put(key, str(crashes + 1).encode())
        try:
            if crashes < _MOST_CRASHES:
                return self._job(delivery, place)
            self._refuse(delivery, f"the watcher died {crashes} times while opening it; give it more memory")
        except OutageError:
            raise
        except BaseException as error:  # one delivery must not hold up all that follow
            self._refuse_for(delivery, error)
        finally:
            self._store.delete(key)
        return None

    def _start(self, site: str, name: str, place: Place) -> None:
        delivery = Delivery(site=site, name=name, arrived=now())
        if (job := self._read(delivery, place)) is None:
            return
        if self._jobs.has_ended(delivery.job_id) or layout.job_record(delivery.job_id) in unreadable_records():
            self._jobs.remove(delivery.job_id)  # an earlier audit, whose delivery's record was deleted
        try:
            self._jobs.create(delivery.job_id, delivery.title, job)
        except (UnavailableError, OverloadedError):  # the store's trouble, so the next scan offers it again
            raise
        except Exception as error:
            self._refuse_for(delivery, error)
            return
        self._save(delivery)
        self._wake()

    def _end(self, delivery: Delivery, **result: object) -> None:
        delivery = delivery.model_copy(update=result | {"ended": now(), "notified": not self._settings.webhook_url})
        self._save(delivery)
        metrics.DELIVERIES.labels(delivery.verdict or delivery.state).inc()
        log("delivery ended", job=delivery.job_id, state=delivery.state, verdict=delivery.verdict)

    def _refuse(self, delivery: Delivery, reason: str | None, *, bad_input: bool = False) -> None:
        """`reason` is published, so it must quote nothing of the delivery."""
        state = "unreadable" if bad_input else "error"
        self._end(delivery, state=state, summary=reason or WITHHELD, anonymous_reason=True)

    def _refuse_for(self, delivery: Delivery, error: BaseException) -> None:
        if not isinstance(error, InputError):
            log_error("cannot audit a delivery", error, job=delivery.job_id)
        self._refuse(delivery, anonymous_reason(error), bad_input=isinstance(error, InputError))

    def _conclude(self, delivery: Delivery, outcome: Outcome) -> None:
        if outcome.state == "cancelled":
            self._refuse(delivery, "its audit was cancelled")
        elif outcome.state == "failed":
            self._refuse(delivery, outcome.anonymous_error, bad_input=outcome.bad_input)
        else:
            report = json.loads(self._jobs.read_file(delivery.job_id, outcome, "report.json"))
            self._end(
                delivery,
                state="audited",
                decision=outcome.decision,
                verdict=outcome.verdict,
                summary=outcome.headline,
                checks={name: check["status"] for name, check in report["checks"].items()},
                images=report["dataset"]["usable"],
            )

    def _follow(self, delivery: Delivery) -> None:
        try:
            if outcome := self._jobs.outcome(delivery.job_id):
                self._conclude(delivery, outcome)
            elif self._jobs.find(delivery.job_id) is None:
                self._refuse(delivery, "its audit was deleted")
        except (UnreadableRecordError, ValueError, KeyError) as error:  # a damaged record or report stays so
            self._refuse_for(delivery, error)

    def _notify(self) -> None:
        self._notifier.turn(self._known.values())

    def _audit_in_turn(self) -> None:
        """One at a time, so that each is checked against all before it."""
        for delivery in [delivery for delivery in self._known.values() if not delivery.ended]:
            self._follow(delivery)
        if self._complete and all(delivery.ended for delivery in self._known.values()):
            self._start(*self._complete.pop(0))

    def _publish(self) -> None:
        unreadable = unreadable_records()
        if self._index_is_stale or unreadable != self._unreadable:
            write_index(self._store, self._known.values(), unreadable)
            self._index_is_stale = False
            self._unreadable = unreadable

    def turn(self) -> None:
        parts = [self._audit_in_turn, self._notify, self._publish]
        if time.monotonic() >= self._next_scan:
            self._next_scan = time.monotonic() + self._settings.scan_seconds
            parts = [self._scan, *parts]
        for part in parts:
            try:
                part()
            except Exception as error:
                log_error("the watcher will try again", error)
