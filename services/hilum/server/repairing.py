"""The services, for work that may find the cache damaged."""

from collections.abc import Callable
from contextlib import closing

from hilum.runtime.repair import Result, with_repairs
from hilum.runtime.store import Store
from hilum.wiring import LiveServices, Services


def with_services(live: LiveServices, work: Callable[[Services], Result]) -> Result:
    """Repeats `work` if the cache has lost something."""

    def attempt(store: Store) -> Result:
        if store is live.store:
            return work(live())
        services = Services(live.settings, store, serving=True)
        with closing(services.ingestion):
            return work(services)

    return with_repairs(live.store, attempt)
