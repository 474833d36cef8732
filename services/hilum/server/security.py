"""Where a server may listen, and with what protection."""

import base64
import ssl
from pathlib import Path

from hilum.domain.errors import InputError
from hilum.engine.addresses import is_loopback
from hilum.engine.settings import Settings


def check_may_listen(address: str, settings: Settings) -> None:
    if bool(settings.tls_cert) != bool(settings.tls_key) or (settings.tls_client_ca and not settings.tls_cert):
        raise InputError("TLS needs both HILUM_TLS_CERT and HILUM_TLS_KEY")
    guarded = settings.tls_cert and (settings.token or settings.tls_client_ca)
    if not (is_loopback(address) or guarded or settings.insecure):
        raise InputError(
            f"listening on {address} needs HILUM_TLS_CERT and HILUM_TLS_KEY, and HILUM_TOKEN or HILUM_TLS_CLIENT_CA; "
            "HILUM_INSECURE=true does without"
        )


def tls_context(settings: Settings, client_ca: Path | None) -> ssl.SSLContext | None:
    """With a `client_ca`, every client must show a certificate from that authority."""
    if not settings.tls_cert:
        return None
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_ca)
        context.load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        raise InputError("HILUM_TLS_CERT, HILUM_TLS_KEY or the clients' authority cannot be used") from error
    context.verify_mode = ssl.CERT_REQUIRED if client_ca else ssl.CERT_NONE
    return context


def offered_token(authorization: str) -> str:
    """As a bearer token, or as the password of any name."""
    scheme, _, value = authorization.partition(" ")
    try:
        return base64.b64decode(value).decode().partition(":")[2] if scheme.lower() == "basic" else value.strip()
    except ValueError:
        return ""


def names_this_machine(host_header: str) -> bool:
    """Where no token is asked for, a web page could else point its own name at this machine and read everything."""
    host, _, port = host_header.rpartition(":")
    return is_loopback(f"{(host if port.isdigit() else host_header) or '?'}:0")
