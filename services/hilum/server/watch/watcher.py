"""`hilum watch`. Every turn starts from what the store says, so a restart repeats and loses nothing."""

import json
import time
from collections.abc import Callable

from hilum.config import assemble_job
from hilum.config_file import CONFIG_NAME, ConfigFile, own_config, read_config
from hilum.domain.errors import HilumError, InputError, OutageError, explanation
from hilum.domain.options import DatasetOptions, Job
from hilum.ingestion.collections import collection_names
from hilum.locations import Locator, ServerLocator
from hilum.runtime.places import S3, Place, locate
from hilum.runtime.settings import Settings
from hilum.server import metrics
from hilum.server.jobs import DELIVERY_PREFIX, now
from hilum.server.logs import log, log_error
from hilum.server.process import Process
from hilum.server.security import check_may_listen
from hilum.server.watch.arrivals import Arrivals
from hilum.server.watch.deliveries import Deliveries, Delivery
from hilum.server.watch.index import serve_index, write_index
from hilum.server.watch.webhook import notify

_HISTORY = 10
"""The latest deliveries of a site that stand for its past."""
_LOOK_SECONDS = 1
_LONGEST_RETRY_SECONDS = 3600


class Watcher:
    def __init__(self, process: Process, incoming: Place, wake: Callable[[], None]) -> None:
        self._settings, self._jobs, self._store, self._wake = process.settings, process.jobs, process.jobs.store, wake
        self._arrivals, self._records = Arrivals(incoming, self._settings.quiet_seconds), Deliveries(self._store)
        self._root = f"{incoming}/"
        self._known: dict[str, Delivery] = {}
        self._complete: list[tuple[str, str, Place]] = []
        self._retries: dict[str, tuple[int, float]] = {}
        self._next_scan, self._index_is_stale = 0.0, True
        self._listed: tuple[set[str], list[str]] = set(), []

    def _save(self, delivery: Delivery) -> None:
        self._records.save(delivery)
        self._known[delivery.job_id], self._index_is_stale = delivery, True

    def _scan(self) -> None:
        stored = self._records.job_ids()  # deleting a record asks for its delivery to be audited again
        self._known = {job_id: d for job_id in stored if (d := self._known.get(job_id) or self._records.find(job_id))}
        titles = {(delivery.site, delivery.name) for delivery in self._known.values()}
        found = self._arrivals.scan(lambda site, name: (site, name) in titles)
        self._complete = [(site, name, place) for site, name, place, complete in found if complete]
        listed = stored, self._store.names("audits")  # the index links only to reports that have not expired
        self._index_is_stale, self._listed = self._index_is_stale or listed != self._listed, listed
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
        roots = [str(place.parent), *(S3 + bucket.removeprefix(S3) for bucket in self._settings.buckets)]
        locator = ServerLocator(self._store, roots, self._settings.triton_models)
        configs, remembered = self._configs(place, locator), set(collection_names(self._store)) - {delivery.title}
        earlier = sorted(
            (d for d in self._known.values() if d.site == delivery.site and d.title in remembered),
            key=lambda d: d.arrived,
        )
        defaults = {"anonymous": True, "collections": ["*"], "history": [d.title for d in earlier[-_HISTORY:]]}
        stated = {name for config in configs for name in config.options}
        flags = {name: value for name, value in defaults.items() if name not in stated}
        job = assemble_job("audit", [(delivery.title, str(place), configs, flags)], locator)
        return job.model_copy(update={"remember_as": delivery.title})

    def _start(self, site: str, name: str, place: Place) -> None:
        delivery = Delivery(site=site, name=name, arrived=now())
        if self._jobs.outcome(delivery.job_id):  # of an earlier audit, whose record was deleted
            self._store.delete_folder(f"audits/{delivery.job_id}")
        try:
            self._jobs.create(delivery.job_id, delivery.title, self._job(delivery, place))
        except OutageError:
            raise
        except Exception as error:  # one delivery must not hold up all that follow
            return self._end(
                delivery, state="unreadable" if isinstance(error, InputError) else "error", summary=explanation(error)
            )
        self._save(delivery)
        return self._wake()

    def _end(self, delivery: Delivery, *, summary: str, **result: object) -> None:
        result["summary"] = summary.replace(self._root, "")
        delivery = delivery.model_copy(update=result | {"ended": now(), "notified": not self._settings.webhook_url})
        self._save(delivery)
        metrics.DELIVERIES.labels(delivery.verdict or delivery.state).inc()
        log("delivery ended", job=delivery.job_id, state=delivery.state, verdict=delivery.verdict)

    def _follow(self, delivery: Delivery) -> None:
        if (outcome := self._jobs.outcome(delivery.job_id)) is None:
            if self._jobs.find(delivery.job_id) is None:
                self._end(delivery, state="error", summary="its audit was deleted")
        elif outcome.state == "succeeded":
            report = json.loads(self._store.get(f"audits/{delivery.job_id}/files/report.json"))
            checks, images = (
                {name: check["status"] for name, check in report["checks"].items()},
                report["dataset"]["usable"],
            )
            self._end(
                delivery,
                state="audited",
                verdict=outcome.verdict,
                summary=outcome.headline,
                checks=checks,
                images=images,
            )
        else:
            self._end(
                delivery,
                state="unreadable" if outcome.bad_input else "error",
                summary=outcome.error or "its audit was cancelled",
            )

    def _notify(self) -> None:
        url, secret = self._settings.webhook_url, self._settings.webhook_secret
        waiting = [delivery for delivery in self._known.values() if delivery.ended and not delivery.notified]
        metrics.WEBHOOKS_WAITING.set(len(waiting))
        due = [d for d in waiting if self._retries.get(d.job_id, (0, 0))[1] <= time.monotonic()]
        if not (url and secret and due):
            return
        # One a turn, so that a dead receiver cannot stall the audits.
        delivery = min(due, key=lambda delivery: (self._retries.get(delivery.job_id, (0, 0))[0], delivery.arrived))
        accepted, failures = (
            notify(url, secret.get_secret_value(), delivery),
            self._retries.pop(delivery.job_id, (0, 0))[0],
        )
        metrics.WEBHOOKS.labels("accepted" if accepted else "failed").inc()
        log("webhook", job=delivery.job_id, accepted=accepted)
        if accepted:
            self._save(delivery.model_copy(update={"notified": True}))
        else:
            self._retries[delivery.job_id] = failures + 1, time.monotonic() + min(2**failures, _LONGEST_RETRY_SECONDS)

    def _audit_in_turn(self) -> None:
        """One at a time, so that each is checked against all before it."""
        for delivery in [delivery for delivery in self._known.values() if not delivery.ended]:
            self._follow(delivery)
        if self._complete and all(delivery.ended for delivery in self._known.values()):
            self._start(*self._complete.pop(0))

    def _publish(self) -> None:
        if self._index_is_stale:
            write_index(self._store, self._known.values())
            self._index_is_stale = False

    def turn(self) -> None:
        parts = [self._audit_in_turn, self._notify, self._publish]
        if time.monotonic() >= self._next_scan:
            self._next_scan, parts = time.monotonic() + self._settings.scan_seconds, [self._scan, *parts]
        for part in parts:
            try:
                part()
            except (HilumError, OSError) as error:
                log_error("the watcher will try again", error)


def watch(location: str | None, settings: Settings) -> None:
    if not (location := location or settings.incoming):
        raise InputError("name the folder or s3:// prefix that holds the sites' folders, or set HILUM_INCOMING")
    if settings.webhook_url and not settings.webhook_secret:
        raise InputError("HILUM_WEBHOOK_URL needs HILUM_WEBHOOK_SECRET, to sign with")
    if settings.index_listen:
        check_may_listen(settings.index_listen, settings)
    incoming = locate(Locator().dataset(location, ""))
    if not location.startswith(S3) and not incoming.is_dir():
        raise InputError(f"{incoming} is not a folder")
    process = Process(settings)
    if f"{process.jobs.store.location}/".startswith(f"{incoming}/"):
        raise InputError("the store (HILUM_STORE) must not lie among the incoming deliveries")
    if settings.index_listen:
        log("serving the index", port=serve_index(settings.index_listen, process.jobs.store, settings))
    with process.executing((), lambda job_id: job_id.startswith(DELIVERY_PREFIX)) as wake:
        watcher, process.serving = Watcher(process, incoming, wake), True
        log("watching", incoming=str(incoming))
        while not process.stopping.is_set():
            watcher.turn()
            process.stopping.wait(min(_LOOK_SECONDS, settings.scan_seconds))
