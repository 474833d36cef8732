"""The workspace of a process that outlives the cache, and may find it damaged."""

import threading
import uuid
from collections.abc import Callable
from contextlib import closing

from hilum.engine import layout
from hilum.engine.opening import store_of
from hilum.engine.repair import Result, with_repairs
from hilum.engine.settings import Settings
from hilum.engine.store import Store, get_if_there
from hilum.engine.workspace import Workspace


class LiveWorkspace:
    """A workspace remembers some of what the cache holds, so it starts afresh when that has been emptied."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = store_of(settings)
        self._lock = threading.Lock()
        self._current: tuple[bytes, Workspace] | None = None

    def __call__(self) -> Workspace:
        generation = get_if_there(self.store, layout.GENERATION)
        if generation is None:
            generation = uuid.uuid4().hex.encode()
            self.store.put(layout.GENERATION, generation)
        with self._lock:
            if self._current is None or self._current[0] != generation:
                self._current = generation, Workspace(self.store, self.settings, serving=True)
            return self._current[1]

    def repairing(self, work: Callable[[Workspace], Result]) -> Result:
        """Repeats `work` if the cache has lost something."""

        def attempt(store: Store) -> Result:
            if store is self.store:
                return work(self())
            with closing(Workspace(store, self.settings, serving=True)) as workspace:
                return work(workspace)

        return with_repairs(self.store, attempt)
