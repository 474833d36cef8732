"""Who may connect."""

import hmac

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


def accepts_token(settings: Settings, offered: str) -> bool:
    expected = settings.token and settings.token.get_secret_value().encode()
    return not expected or hmac.compare_digest(offered.encode(errors="replace"), expected)
