"""Turns a token, or a browser's cookie, into a caller."""

import hashlib
import hmac
import secrets
from datetime import timedelta

from sqlalchemy import delete, select

from hilum.app.access.activity import note_activity
from hilum.app.access.caller import Caller
from hilum.app.database.connection import Database
from hilum.app.database.tables import Account, SignIn, now
from hilum.app.options.locations import ServerLocator
from hilum.domain.errors import ForbiddenError, UnauthenticatedError
from hilum.engine.settings import Settings, revealed

SHARED_TOKEN, ANYONE = "HILUM_TOKEN", "anyone"
"""The names of the two administrators that have no account."""
SIGN_IN_LASTS = timedelta(hours=12)
_TOKEN_PREFIX = "hilum_"  # noqa: S105


def new_token() -> str:
    return _TOKEN_PREFIX + secrets.token_urlsafe(32)


def hashed(secret: str) -> str:
    """Tokens and cookies are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Identities:
    def __init__(self, settings: Settings, database: Database, locator: ServerLocator) -> None:
        self._shared_token = revealed(settings.token)
        self._has_provider = bool(settings.oidc_issuer)
        self._database = database
        self._locator = locator

    def _administrator(self, name: str) -> Caller:
        return Caller(name, "admin", frozenset(), self._locator)

    def _holder_of(self, account: Account | None) -> Caller:
        if account is None or account.revoked:
            raise UnauthenticatedError.naming_nobody(
                "send a valid token as 'authorization: Bearer TOKEN'; the hilum command and client send HILUM_TOKEN"
            )
        return Caller(account.name, account.role, frozenset(account.sites), self._locator)

    def _has_no_secret(self) -> bool:
        if self._shared_token:
            return False
        with self._database.reading() as session:
            return session.scalar(select(Account.name).limit(1)) is None

    def asks_nobody(self) -> bool:
        """Whether everyone who can connect is an administrator. The first account ends that for good."""
        return not self._has_provider and self._has_no_secret()

    def lets_nobody_in(self) -> bool:
        return self._has_provider and self._has_no_secret()

    def by_token(self, token: str) -> Caller:
        if self._shared_token and hmac.compare_digest(hashed(token), hashed(self._shared_token)):
            return self._administrator(SHARED_TOKEN)
        if self.asks_nobody():
            return self._administrator(ANYONE)
        with self._database.reading() as session:
            return self._holder_of(session.scalar(select(Account).filter_by(token_hash=hashed(token))))

    def _cookie_hashes(self, cookie: str) -> tuple[str, str]:
        """For an account; and for HILUM_TOKEN, which signs everyone out when it is changed."""
        return hashed(f"account {cookie}"), hashed(f"shared {self._shared_token} {cookie}")

    def by_cookie(self, cookie: str) -> Caller:
        """The account is read anew each time, so a revocation or a new role holds at once."""
        with self._database.reading() as session:
            is_theirs = SignIn.cookie_hash.in_(self._cookie_hashes(cookie))
            found = session.scalar(select(SignIn).where(is_theirs, SignIn.expires > now()))
            if found and found.account:
                return self._holder_of(session.get(Account, found.account))
        return self._administrator(SHARED_TOKEN) if found else self.by_token("")

    def person(self, name: str) -> Caller:
        """Someone whom the identity provider has vouched for under that name."""
        with self._database.reading() as session:
            account = session.get(Account, name.lower())
        if account is None or account.token_hash or account.revoked:
            raise ForbiddenError(f"{name} has no access yet; ask an administrator to add you")
        return self._holder_of(account)

    def sign_in(self, caller: Caller) -> str:
        """Answers with the cookie."""
        cookie = secrets.token_urlsafe(32)
        of_account, of_shared_token = self._cookie_hashes(cookie)
        if caller.name == ANYONE:
            return cookie
        with self._database.writing() as session:
            session.execute(delete(SignIn).where(SignIn.expires < now()))
            if caller.name == SHARED_TOKEN:
                session.add(SignIn(cookie_hash=of_shared_token, expires=now() + SIGN_IN_LASTS))
            else:
                session.add(SignIn(cookie_hash=of_account, account=caller.name, expires=now() + SIGN_IN_LASTS))
            note_activity(session, caller.name, "signed in")
        return cookie

    def sign_out(self, cookie: str) -> None:
        with self._database.writing() as session:
            session.execute(delete(SignIn).where(SignIn.cookie_hash.in_(self._cookie_hashes(cookie))))
