"""Who is asking."""

from dataclasses import dataclass
from typing import get_args

from hilum.app.database.tables import Role
from hilum.app.options.locations import ServerLocator
from hilum.domain.errors import ForbiddenError

_ROLES: tuple[Role, ...] = get_args(Role)
_NEEDS = {"reviewer": "only a reviewer or an administrator may do that", "admin": "only an administrator may do that"}


@dataclass(frozen=True)
class Caller:
    """Every use case takes one, so that what a caller may see and name is decided there and not by a transport."""

    name: str
    role: Role
    sites: frozenset[str]
    """An administrator has all."""
    locator: ServerLocator

    def is_at_least(self, role: Role) -> bool:
        return _ROLES.index(self.role) >= _ROLES.index(role)

    def belongs_to(self, site: str | None) -> bool:
        return self.role == "admin" or site in self.sites

    def require(self, role: Role, site: str | None = None) -> None:
        """Ask before looking anything up, so that the answer is the same whether or not it exists."""
        if site is not None and not self.belongs_to(site):
            raise ForbiddenError.naming_nobody("that is not one of your sites")
        if not self.is_at_least(role):
            raise ForbiddenError.naming_nobody(_NEEDS[role])
