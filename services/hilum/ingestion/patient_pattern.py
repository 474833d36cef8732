"""Finds each file's patient with the user's regular expression.

Some expressions never end, and `re` can neither be interrupted nor let another thread run. So it works in a process
of its own, which has a time limit.
"""

import json
import subprocess
import sys
from collections.abc import Iterable

from hilum.domain.errors import InputError

_SECONDS = 4
_SECONDS_PER_PATH = 0.0001
"""A sound pattern takes a fiftieth of this."""
_TOO_SLOW = (
    "--patient-pattern takes too long to match the files' paths; avoid a repeat inside a repeat, such as (\\d+_?)+"
)
_SEARCH = """
import json, re, sys
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
pattern = re.compile(json.loads(sys.stdin.readline()))
for path in map(json.loads, sys.stdin):
    match = pattern.search(path) or pattern.search(path.rpartition("/")[2])
    print(json.dumps(match and match[min(1, pattern.groups)]))
"""


def patients_from_paths(pattern: str, paths: Iterable[str]) -> dict[str, str]:
    """The pattern's first group, or all that it matches, for each path in which it finds a patient."""
    paths = list(paths)
    try:
        search = subprocess.run(  # noqa: S603
            [sys.executable, "-I", "-S", "-c", _SEARCH],
            input="\n".join(map(json.dumps, [pattern, *paths])),
            capture_output=True,
            text=True,
            check=True,
            timeout=_SECONDS + _SECONDS_PER_PATH * len(paths),
        )
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError):
        raise InputError.naming_nobody(_TOO_SLOW) from None
    patients = map(json.loads, search.stdout.splitlines())
    return {path: patient for path, patient in zip(paths, patients, strict=True) if patient}
