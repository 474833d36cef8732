"""Where everything lies in the store. docs/operations.md says what to back up."""

VERSION, VERSION_KEY = b"1\n", "layout-version"

AUDITS = "audits"
PENDING = "pending"
"""Marks each unfinished job, so that finding those reads nothing else."""
ENDING = "ending"
"""Marks that someone is writing a job's end, and may have to take it back."""
MODELS = "models"
UPLOADS = "uploads"
DELIVERIES = "deliveries"
DELIVERY_INDEX = f"{DELIVERIES}/index.html"
DATABASE_ID = f"{DELIVERIES}/database"
"""Names the database that knows the deliveries, so that no process goes on with another."""
SQLITE = "database/hilum.sqlite"
RECEIVED = "received"
EXPORTS = "exports"
COLLECTIONS = "fingerprints"
SECRETS = "secrets"

CACHE = "cache"
"""Disposable. Nothing outside it points into it."""
GENERATION = f"{CACHE}/generation"
"""Changes when the cache has been emptied."""
BLOBS = f"{CACHE}/blobs"
SHARDS = f"{CACHE}/shards"
STEP_ANSWERS = f"{CACHE}/steps"
MEASURES = f"{CACHE}/measures"
KNOWN_FILES = f"{CACHE}/files"
PIXEL_COSINES = f"{CACHE}/cosines"
TRAINING = f"{CACHE}/training"
PREVIEWS = f"{CACHE}/previews"
REPAIRS = f"{CACHE}/repairs"
DECODING = f"{CACHE}/decoding"
OPENING = f"{CACHE}/opening"
"""This and `DECODING` mark work on a sender's files, which may take the process down."""
ROOM = f"{CACHE}/room"


def job(job_id: str) -> str:
    return f"{AUDITS}/{job_id}"


def job_record(job_id: str) -> str:
    return f"{job(job_id)}/job.json"


def job_outcome(job_id: str) -> str:
    """Written last, and only once. A job that has one is finished."""
    return f"{job(job_id)}/outcome.json"


def job_files(job_id: str) -> str:
    return f"{job(job_id)}/files"


def job_notes(job_id: str) -> str:
    """Needed only while the job runs."""
    return f"{CACHE}/jobs/of-{job_id}"


def model(name: str) -> str:
    return f"{MODELS}/{name}"


def upload(upload_id: str) -> str:
    return f"{UPLOADS}/{upload_id}"


def upload_record(upload_id: str) -> str:
    return f"{upload(upload_id)}/upload.json"


def upload_files(upload_id: str) -> str:
    return f"{upload(upload_id)}/files"


def delivery(job_id: str) -> str:
    return f"{DELIVERIES}/{job_id}.json"


def received(delivery_id: str) -> str:
    """What was uploaded, or sent as DICOM. This may be the only copy."""
    return f"{RECEIVED}/{delivery_id}"


def export(job_id: str) -> str:
    return f"{EXPORTS}/{job_id}"


def is_cached(key: str) -> bool:
    return key.startswith(f"{CACHE}/")


def is_named_by_content(key: str) -> bool:
    """Blobs and shards, also a repair's copies. They never change, and their readers know what they must hold."""
    return is_cached(key) and f"{CACHE}/{key.split('/')[-2]}" in {BLOBS, SHARDS}


def is_note(key: str) -> bool:
    """It only spares work, and has a checksum. So one that is absent or cut short is computed again, and no more."""
    return key.startswith((f"{KNOWN_FILES}/", f"{MEASURES}/", f"{STEP_ANSWERS}/"))
