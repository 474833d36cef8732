"""`hilum expire`: deletes what has grown old in a store."""

from collections import Counter
from datetime import datetime, timedelta

from hilum.app.deliveries.ledger import read_records, recorded_jobs
from hilum.app.deliveries.records import accepted_collection
from hilum.app.jobs.backlog import Backlog
from hilum.app.jobs.records import Jobs, Outcome, now
from hilum.app.uploads import time_of
from hilum.domain.errors import NotReadyError
from hilum.domain.wording import count
from hilum.engine import layout
from hilum.engine.records import record_if_readable
from hilum.engine.store import Store, StoreFullError, get_if_there
from hilum.ingestion.collections import forget

_ROOM_FOR_A_STEP = 64 * 2**20


def _is_full(store: Store) -> bool:
    try:
        store.put(layout.ROOM, bytes(_ROOM_FOR_A_STEP))
    except StoreFullError:
        return True
    store.delete(layout.ROOM)
    return False


def _old_jobs(jobs: Jobs, limit: datetime) -> list[str]:
    """One whose outcome cannot be read has no known age, so it stays until someone deletes it."""
    outcomes = {job_id: record_if_readable(jobs.store, layout.job_outcome(job_id), Outcome) for job_id in jobs.ids()}
    return [job_id for job_id, outcome in outcomes.items() if outcome and outcome.ended < limit]


def _old_uploads(jobs: Jobs, limit: datetime) -> list[str]:
    """Records are searched as text, so that a newer Hilum's jobs keep their uploads too."""
    in_use = b"".join(get_if_there(jobs.store, layout.job_record(job_id)) or b"" for job_id in jobs.pending())
    times = {upload: time_of(upload) for upload in jobs.store.names(layout.UPLOADS)}
    return [upload for upload, time in times.items() if time and time < limit and upload.encode() not in in_use]


def expire(store: Store, days: float | None, *, cache: bool, fingerprints: bool, dry_run: bool) -> Counter[str]:
    """How many of each kind went. A delivery's record stays, and so do the files that were received for it."""
    jobs, gone = Jobs(store), Counter[str]()
    unfinished = Backlog(jobs)()
    # In a full store the jobs wait for room, so waiting for them would never end.
    if cache and unfinished and not _is_full(store):
        raise NotReadyError(f"the cache is in use by {count(len(unfinished), 'unfinished job')}; try again later")
    if days is not None:
        limit = now() - timedelta(days=days)
        for job_id in _old_jobs(jobs, limit):
            gone["job"] += 1
            if not dry_run:
                jobs.remove(job_id)
        for upload in _old_uploads(jobs, limit):
            gone["upload"] += 1
            if not dry_run:
                store.delete(layout.upload_record(upload))
                store.delete_folder(layout.upload(upload))
        records = read_records(store, recorded_jobs(store)) if fingerprints else []
        for title, ended in {record.title: record.ended for record in records}.items():  # each one's latest
            for name in (title, accepted_collection(title)) if ended and ended < limit else ():
                if forget(store, name, dry_run=dry_run):
                    gone["collection"] += 1
    if cache:
        gone["cache"] += 1
        if not dry_run:
            store.delete_folder(layout.CACHE)
            store.delete(layout.GENERATION)  # a server may have written one while the rest was going
    return gone
