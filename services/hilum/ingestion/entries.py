"""What is known about each file before it is decoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

from hilum.domain.remedy import EarlierRemedy

BLANK, UNCERTAIN = "\0blank", "\0uncertain"
"""Stand in for a label until `--blank` and `--uncertain` are applied."""
NO_ROW = "no row in the table"
NO_FILE = "the table lists it, but there is no such file"
_NO_ATTRIBUTES: Mapping[str, str] = MappingProxyType({})


@dataclass(slots=True)
class Entry:
    """There may be a million, so entries that are alike share their values. Replace a value, and never change it."""

    path: str
    status: str = "usable"
    reason: str | None = None
    frame: int | None = None
    """Set when the entry speaks of one frame of the file."""
    findings: tuple[str, ...] = ()
    """Empty for an image with no label."""
    unknown: tuple[str, ...] = ()
    """Findings of a multi-label table that are neither present nor absent."""
    patient: str | None = None
    split: str | None = None
    earlier_split: str | None = None
    """The `suggested_split` of an earlier audit's `images.csv`, unless this audit is `--cleaned`."""
    series: str | None = None
    """Of an exported CT slice, which has no header to say it."""
    weight: float = 1.0
    unlisted: bool = False
    conflict: bool = False
    attributes: Mapping[str, str] = field(default_factory=lambda: _NO_ATTRIBUTES)
    masks: Sequence[str] = ()


@dataclass
class Reading:
    """One dataset's entries, and how they were understood."""

    entries: list[Entry]
    understanding: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    has_table: bool = False
    is_own_table: bool = False
    """Hilum wrote the table, so its labels are already mapped."""
    remedy: EarlierRemedy = field(default_factory=EarlierRemedy)
    several_findings: bool = False
    """The table has a column for each finding."""
    coded_finding: str | None = None
    """The finding that a column of 1 and 0 is named after."""
    filtered_by: set[str] = field(default_factory=set)
    labels_are_declared: bool = False
    """They come from a column that the user chose, or whose heading says that it holds labels or findings."""
    quoted: set[str] = field(default_factory=set)
    """Text of the dataset, other than labels, that `understanding` or `warnings` repeats, such as a table's name.

    An anonymous report hides whatever of it is not known to be safe.
    """
