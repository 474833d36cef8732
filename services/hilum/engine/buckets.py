"""S3, through the minio SDK, with plain calls that every implementation has."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import certifi
import urllib3
from minio import Minio, S3Error
from minio.credentials.credentials import Credentials
from minio.credentials.providers import IamAwsProvider
from minio.deleteobjects import DeleteObject
from minio.error import MinioException

from hilum.domain.errors import InputError, OutageError, UnavailableError
from hilum.engine.settings import Settings, load_settings, revealed
from hilum.engine.store import StoreFullError

_ABSENT = {"NoSuchKey", "ResourceNotFound"}
_PASSING = {
    "ExpiredToken",
    "ConditionalRequestConflict",
    "SlowDown",
    "SlowDownRead",
    "SlowDownWrite",
    "InternalError",
    "RequestTimeout",
    "XMinioServerNotInitialized",
}
_FULL = {"XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded"}
_PART_BYTES = 64 * 2**20
_ROLE_SECONDS = 5
_DEFAULT_REGION = "us-east-1"
_AWS_REGION = re.compile(r"[.-]([a-z]{2,4}(?:-gov)?-[a-z]+-\d+)\.(?:vpce\.)?amazonaws\.com(?:\.cn)?$")


class Listed(NamedTuple):
    key: str
    size: int
    version: str


class _Role(IamAwsProvider):
    """The SDK's provider waits for ever, and reports a refusal as the ValueError that a bad bucket name is too."""

    def __init__(self) -> None:
        retries = urllib3.Retry(total=2, backoff_factor=0.2, status_forcelist=[500, 502, 503, 504])
        super().__init__(http_client=urllib3.PoolManager(timeout=_ROLE_SECONDS, retries=retries))

    def retrieve(self) -> Credentials:
        try:
            return super().retrieve()
        except Exception as error:
            silent = isinstance(error, urllib3.exceptions.HTTPError)
            problem = "its provider does not answer" if silent else "it is refused, or not set up for this machine"
            raise OutageError.naming_nobody(
                f"cannot take on the AWS role (HILUM_S3_IAM): {problem}"
            ) from None  # the SDK's message holds the identity token


def _host_and_region(settings: Settings) -> tuple[str, str]:
    """The SDK rebuilds an AWS host from the region, so the default one must not outrank the endpoint's own."""
    endpoint = urlsplit(settings.s3_endpoint or "")
    if (named := _AWS_REGION.search(endpoint.hostname or "")) is None:
        return endpoint.netloc, settings.s3_region
    host = endpoint.netloc.replace(f"s3-{named[1]}", f"s3.{named[1]}")  # an older spelling, which the SDK garbles
    return host, named[1] if settings.s3_region == _DEFAULT_REGION else settings.s3_region


@lru_cache(maxsize=2)
def _client(settings: Settings) -> Minio:
    if not settings.s3_endpoint:
        raise InputError("an s3:// location needs HILUM_S3_ENDPOINT, such as https://s3.eu-west-1.amazonaws.com")
    host, region = _host_and_region(settings)
    pool = urllib3.PoolManager(
        timeout=urllib3.Timeout(connect=5, read=60),
        maxsize=32,
        ca_certs=str(settings.s3_ca or certifi.where()),
        retries=urllib3.Retry(total=4, backoff_factor=0.3, status_forcelist=[500, 502, 503, 504], redirect=0),
    )
    try:
        return Minio(
            host,
            revealed(settings.s3_access_key),
            revealed(settings.s3_secret_key),
            secure=settings.s3_endpoint.startswith("https"),
            region=region,
            http_client=pool,
            credentials=_Role() if settings.s3_iam else None,
        )
    except ValueError as error:
        raise InputError(f"HILUM_S3_ENDPOINT, HILUM_S3_REGION or the keys cannot be used: {error}") from error


class Bucket:
    """An absent object is a FileNotFoundError. An outage is no OSError, so that nobody takes it for a bad file."""

    def __init__(self, name: str) -> None:
        self.name, self._minio = name, _client(load_settings())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except S3Error as error:
            if error.code in _ABSENT:
                raise FileNotFoundError(2, "No such object") from None
            if error.code == "NoSuchBucket":
                raise InputError(f"the bucket {self.name} does not exist") from None
            if error.code in _FULL:
                raise StoreFullError from error
            kind = OutageError if error.code in _PASSING else UnavailableError
            raise kind(
                f"S3 refuses a request to the bucket {self.name}: {error.code}",
                anonymous=f"S3 refuses a request: {error.code}",
            ) from error
        except (urllib3.exceptions.HTTPError, MinioException) as error:
            raise OutageError.naming_nobody("S3 (HILUM_S3_ENDPOINT) does not answer") from error
        except ValueError as error:
            raise InputError(f"s3://{self.name} is not a usable bucket, or a key in it is not valid") from error

    def put(self, key: str, file: Any, media_type: str = "application/octet-stream") -> None:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        with self._explained():
            self._minio.put_object(self.name, key, file, size, media_type, part_size=_PART_BYTES)

    def put_if_absent(self, key: str, content: bytes) -> None:
        with self._explained():
            try:
                # The SDK's public call would send this header as metadata, and overwrite.
                self._minio._put_object(self.name, key, content, headers={"If-None-Match": "*"})
            except S3Error as error:
                if error.code not in {"PreconditionFailed", "NotImplemented"}:
                    raise
                if error.code == "NotImplemented" and self.stat(key) is None:
                    self.put(key, io.BytesIO(content))

    def get(self, key: str, offset: int = 0, length: int = -1) -> bytes:
        if not length:
            return b""
        with self._explained():
            try:
                response = self._minio.get_object(self.name, key, offset, max(length, 0))
            except S3Error as error:
                if error.code == "InvalidRange":  # an object that ends before the offset
                    return b""
                raise
            try:
                return response.read()
            finally:
                response.release_conn()

    def stat(self, key: str) -> Listed | None:
        try:
            with self._explained():
                found = self._minio.stat_object(self.name, key)
        except FileNotFoundError:
            return None
        return Listed(key, found.size or 0, found.etag or "")

    def listing(self, prefix: str, *, recursive: bool) -> Iterator[Listed]:
        """Without recursion, a folder's key ends in a slash."""
        with self._explained():
            for found in self._minio.list_objects(self.name, prefix, recursive=recursive):
                if found.object_name and found.object_name != prefix:
                    yield Listed(found.object_name, found.size or 0, f"{found.etag} {found.last_modified}")

    def delete(self, key: str) -> None:
        with self._explained():
            self._minio.remove_object(self.name, key)

    def delete_prefix(self, prefix: str) -> None:
        with self._explained():
            doomed = (DeleteObject(found.key) for found in self.listing(prefix, recursive=True))
            if failures := list(self._minio.remove_objects(self.name, doomed)):
                raise UnavailableError(f"S3 refuses a deletion in the bucket {self.name}: {failures[0].code}")
