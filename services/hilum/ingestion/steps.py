"""The ingestion service's steps."""

from hilum.domain.manifest import Labelling, Manifest
from hilum.domain.model import Framing
from hilum.domain.options import Dataset, Modality
from hilum.domain.steps import Step, Table, Value


class SurveyRequest(Value):
    datasets: tuple[Dataset, ...]
    read_labels: bool = True


class Survey(Value):
    listing: Table
    files: Table
    """The files to decode."""
    typical_bytes: int
    pseudonyms: str
    """The name of the key that hides this job's patient identifiers."""
    labelling: Labelling = Labelling()
    withheld: tuple[str, ...] = ()


class DecodeRequest(Value):
    datasets: tuple[Dataset, ...]
    files: Table
    pseudonyms: str
    traces: bool
    """Also measure what shrinking erases. Only the probes need that, and it doubles the store."""


class AssembleRequest(Value):
    names: tuple[str, ...]
    survey: Survey
    frames: tuple[Table, ...]
    modality: Modality | None
    anonymous: bool


class Search(Value):
    """How far the search for copies has come."""

    images: Table
    references: Table | None = None
    verified: tuple[Table, ...] = ()


class SelectRequest(Value):
    search: Search
    candidates: Table
    spanning: bool
    """Only as few pairs as would connect the candidates if all were copies."""


class GroupRequest(Value):
    manifest: Manifest
    search: Search
    seed: int


class PixelCosines(Value):
    histogram: tuple[int, ...]
    threshold: float
    groups: Table
    """`row` and `pixel_group`."""


class FrameRequest(Value):
    datasets: tuple[Dataset, ...]
    rows: Table
    """Has `dataset`, `path` and `key`."""
    framings: tuple[Framing, ...]


class ScoresRequest(Value):
    manifest: Manifest
    location: str
    columns: tuple[str, ...]


class Scores(Value):
    name: str
    table: Table
    """`row`, and the column of each target that has scores."""
    notes: tuple[str, ...]


class RememberRequest(Value):
    name: str
    rows: Table


class RecallRequest(Value):
    names: tuple[str, ...]
    """`*` stands for all."""
    may_be_gone: bool = False
    but: str | None = None
    beside: Table | None = None
    """A manifest whose rows come first."""


class Recalled(Value):
    rows: Table | None


REMEMBER = Step("ingestion", "remember", RememberRequest, Table, "Keeping fingerprints", pure=False)
RECALL = Step("ingestion", "recall", RecallRequest, Recalled, "Recalling earlier images", pure=False)
FRAME = Step("ingestion", "frame", FrameRequest, Table, "Reading images for the model", pure=False)
"""Stores the images for `Workspace.framed`, and answers with the same rows."""

READ_SCORES = Step("ingestion", "read_scores", ScoresRequest, Scores, "Reading predictions", pure=False)
SURVEY = Step("ingestion", "survey", SurveyRequest, Survey, "Listing files", pure=False)
DECODE = Step("ingestion", "decode", DecodeRequest, Table, "Reading images", pure=False)
ASSEMBLE = Step("ingestion", "assemble", AssembleRequest, Manifest, "Reading images")
SHORTLIST = Step("ingestion", "shortlist", Search, Table, "Searching for copies", spreads=True)
SELECT_PAIRS = Step("ingestion", "select_pairs", SelectRequest, Table, "Searching for copies")
VERIFY_PAIRS = Step("ingestion", "verify_pairs", Table, Table, "Searching for copies")
GROUP_COPIES = Step("ingestion", "group_copies", GroupRequest, Manifest, "Searching for copies")
"""Adds `duplicate_group`, `differences`, `match_score`, `elsewhere`, `elsewhere_key`, `searched_elsewhere`,
`label_conflict`, `keep`,
`group`, `rank` and `suggested_split`."""

PIXEL_COSINE = Step("ingestion", "pixel_cosine", Table, PixelCosines, "Comparing pixel cosines", spreads=True)
