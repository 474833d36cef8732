"""Settings, from `HILUM_*` environment variables. docs/reference.md explains each."""

import difflib
import math
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_cache_path, user_data_path
from pydantic import BeforeValidator, Field, FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from hilum.domain.errors import InputError

_MOST_WORKERS = 16


def cpu_quota(cgroups: Path = Path("/sys/fs/cgroup")) -> int | None:
    """A container's CPU limit in whole cores, under either version of cgroups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if all((cgroups / name).is_file() for name in names):
            quota, period = " ".join((cgroups / name).read_text() for name in names).split()
            return math.ceil(int(quota) / int(period)) if quota.isdigit() else None
    return None


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota() or cores, _MOST_WORKERS)


def _comma_separated(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _stripped(value: Any) -> Any:
    """A Secret made from a file usually ends in a newline."""
    return value.strip() if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_comma_separated)]
Secret = Annotated[SecretStr, BeforeValidator(_stripped), Field(min_length=1)]
Url = Annotated[str, Field(pattern=r"^https?://[^/\s]+\S*$")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HILUM_", env_ignore_empty=True, frozen=True)

    store: str = Field(default_factory=lambda: str(user_data_path("hilum") / "store"))
    models: Path = Field(default_factory=lambda: user_cache_path("hilum") / "models")
    workers: int = Field(default_factory=_usable_cores, ge=1)
    batch_megabytes: int = Field(default=1024, ge=1)
    scratch_megabytes: int = Field(default=2048, ge=0)
    debug: str = ""

    s3_endpoint: Annotated[str, Field(pattern=r"^https?://[^/\s]+/?$")] | None = None
    s3_region: str = "us-east-1"
    s3_access_key: Secret | None = None
    s3_secret_key: Secret | None = None
    s3_iam: bool = False
    s3_ca: FilePath | None = None

    triton: Names = ()
    triton_backend: Literal["onnxruntime", "python"] = "onnxruntime"
    triton_models: Names = ()

    temporal: str | None = None
    temporal_namespace: str = "default"
    temporal_tls: bool = False
    temporal_api_key: Secret | None = None
    heartbeat_seconds: float = Field(default=30, ge=2)
    dedicated_training: bool = False

    listen: str = "127.0.0.1:50051"
    metrics_listen: str | None = None
    token: Secret | None = None
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    tls_ca: FilePath | None = None
    tls_client_ca: FilePath | None = None
    insecure: bool = False
    buckets: Names = ()
    max_jobs: int = Field(default=100, ge=1)
    running_jobs: int = Field(default=1, ge=1)
    max_waiting_calls: int = Field(default=16, ge=0)
    max_upload_gigabytes: float = Field(default=100, gt=0)
    shutdown_seconds: float = Field(default=20, ge=0)

    incoming: str | None = None
    quiet_seconds: float = Field(default=600, ge=0)
    scan_seconds: float = Field(default=30, gt=0)
    webhook_url: Url | None = None
    webhook_secret: Secret | None = None
    index_listen: str | None = None

    database: Secret | None = None
    running_deliveries: int = Field(default=4, ge=1)
    http_listen: str | None = None
    public_url: Annotated[str, Field(pattern=r"^https?://[^/\s]+/?$")] | None = None
    dicom_listen: str | None = None
    dicom_client_ca: FilePath | None = None
    dicom_plain: bool = False
    oidc_issuer: Url | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: Secret | None = None
    oidc_claim: str = "email"

    @property
    def largest_upload(self) -> int:
        return int(self.max_upload_gigabytes * 2**30)


def revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"HILUM_{str(problem['loc'][0]).upper()}: {problem['msg']}") from None


def misspelt_settings() -> list[str]:
    """Variables that are nearly a setting. A misspelt HILUM_TLS_CLIENT_CA must not pass for none."""
    known = [name.upper() for name in Settings.model_fields]
    given = sorted(name.removeprefix("HILUM_") for name in os.environ if name.startswith("HILUM_"))
    return [
        f"HILUM_{name}" for name in given if name not in known and difflib.get_close_matches(name, known, cutoff=0.8)
    ]
