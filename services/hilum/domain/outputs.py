"""Tells the files that an audit wrote from a user's own."""

import re

HEAD_BYTES = 200
PREDICTIONS, SPARE_PREDICTIONS = "predictions.csv", "hilum-predictions.csv"
"""The second name is used where the user's own file has the first."""
_STARTS = {
    **dict.fromkeys((PREDICTIONS, SPARE_PREDICTIONS), re.compile(rb"\W*path\W+frame\W+model\W+finding\W+truth\W")),
    "flags.csv": re.compile(rb"\W*path\W+frame\W+flag\W+check\W"),
    "for-the-sender.csv": re.compile(rb"\W*File\W+What is wrong\W"),
    "exported.csv": re.compile(rb"\W*file\W+path\W+frame\W+dataset\W"),
    "left_out.csv": re.compile(rb"\W*path\W+frame\W+dataset\W+reason\W"),
    "report.json": re.compile(rb'\W*"schema_version":.*"hilum_version":', re.DOTALL),
}
NAMES = tuple(_STARTS)


def is_own_output(name: str, head: bytes) -> bool:
    """Going by its name, and by its first `HEAD_BYTES`."""
    return name in _STARTS and bool(_STARTS[name].match(head))
