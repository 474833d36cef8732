"""How long a first audit will take. All costs are in seconds on one core of an AMD EPYC, as in docs/performance.md."""

import math
import time
from contextlib import suppress

import numpy as np

from hilum.checks.needs import Need
from hilum.checks.registry import select_checks
from hilum.domain.arrays import SIDE
from hilum.domain.errors import UnreadableImageError
from hilum.domain.specs import AuditSpec, Job
from hilum.engine.workspace import Workspace
from hilum.imaging.decode import Extent, extent_of
from hilum.imaging.limits import MAX_FRAMES
from hilum.ingestion.sources import sources
from hilum.ingestion.steps import Survey
from hilum.ingestion.text.measure import BurnedInIdentities
from hilum.orchestrator.audit import needs_of
from hilum.segmentation.segmenter import Segmenter

_FILES_LOOKED_AT, _MOST_BYTES_LOOKED_AT = 24, 2**28
_START, _REPORT = 4.5, 2
_UNSHARED = 0.04
"""Of the work. More workers do not shorten it."""
_FRAME, _PIXEL, _SLOW_BYTE = 0.002, 5e-9, 1.5e-7
_SEARCHED_PIXEL, _MOST_SEARCHED = 2.2e-8, 1.2e6
"""Text is sought in a picture of at most that size."""
_SEGMENTING = 0.0019


def _slowness() -> float:
    """Of this machine. Most of an audit is spent in networks like this one."""
    network, picture = Segmenter("cxr").network, np.zeros((1, SIDE, SIDE))
    fastest = math.inf
    for _ in range(10):
        start = time.perf_counter()
        network.run(picture)
        fastest = min(fastest, time.perf_counter() - start)
    return fastest / _SEGMENTING


def _reading(extent: Extent, size: int, *, seeks_text: bool) -> float:
    searching = _SEARCHED_PIXEL * min(extent.pixels, _MOST_SEARCHED) if seeks_text else 0
    each_frame = _FRAME + _PIXEL * extent.pixels + searching
    return min(extent.frames, MAX_FRAMES) * each_frame + (_SLOW_BYTE * size if extent.is_slow else 0)


def _sampled_files(workspace: Workspace, job: Job, found: Survey) -> list[tuple[Extent, int]]:
    """Each with its size, from all parts of the listing."""
    opened = {dataset.name: workspace.shared(sources).open(dataset) for dataset in job.datasets}
    wanted = min(_FILES_LOOKED_AT, _MOST_BYTES_LOOKED_AT // max(found.typical_bytes, 1) + 1)
    sampled = []
    for dataset, path, _ in workspace.table(found.files).gather_every(len(found.files) // wanted + 1).iter_rows():
        with suppress(UnreadableImageError):
            content = opened[dataset].read_image(path)
            sampled.append((extent_of(content), len(content)))
    return sampled or [(Extent(1, SIDE**2), 0)]


def expected_seconds(workspace: Workspace, job: Job, found: Survey) -> float:
    """With an empty store, and no model."""
    options = job.spec(AuditSpec)
    needs = needs_of(select_checks(options), options, found)
    sampled = _sampled_files(workspace, job, found)
    seeks_text = BurnedInIdentities() in needs
    images = round(len(found.files) * np.mean([min(extent.frames, MAX_FRAMES) for extent, _ in sampled]))
    work = len(found.files) * float(np.mean([_reading(*each, seeks_text=seeks_text) for each in sampled]))
    for each in needs:
        work += each.seconds(images, len(found.labelling.targets)) if isinstance(each, Need) else each.seconds * images
    alone = _START + (_REPORT if found.labelling.targets else 0) + _UNSHARED * work
    return _slowness() * (alone + (1 - _UNSHARED) * work / workspace.settings.workers)
