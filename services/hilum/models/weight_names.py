"""Finds a network's weights among all that was saved with them, by their names alone."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

_WRAPPERS = {"module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}
"""What DataParallel, torch.compile and their like put into a name, at any depth. They change no result."""
_OLD_DENSE_LAYER = re.compile(r"(denselayer\d+\.(?:norm|relu|conv))\.([12]\.)")
"""`norm.1` in the DenseNets of early torchvision, and so in CheXNet, is `norm1` today."""
_LOSS = re.compile(r"loss|criteri|^(b?ce|nll|xent|focal)\.|(class|pos|label|sample)_?weights?$", re.IGNORECASE)
_BOOKKEEPING = re.compile(
    r"metric|accuracy|auroc|confusion|queue|total_(ops|params)|(\b|_)(acc|auc|f1|tp|fp|tn|fn|best)(\b|_)", re.IGNORECASE
)
_COMPUTING = re.compile(
    r"temp|scal|gain|bias|shift|offset|calib|adjust|prior|mean|std|norm|mask|window|perm|order|index|indices"
    r"|(\b|_)(weight|var|mu|sigma|alpha|beta|gamma|tau|t|p)(\b|_)",
    re.IGNORECASE,
)


def plain_name(name: str) -> str:
    unwrapped = ".".join(part for part in name.split(".") if part not in _WRAPPERS)
    return _OLD_DENSE_LAYER.sub(r"\1\2", unwrapped)


def _prefixes_of(name: str) -> list[str]:
    return ["", *(name[: dot.end()] for dot in re.finditer(r"\.", name))]


def likeliest_prefixes(names: Iterable[str], wanted: Collection[str]) -> list[str]:
    """Those under which the most of the wanted names stand, such as `model.`. None if no name is wanted."""
    found = Counter(prefix for name in names for prefix in _prefixes_of(name) if name.removeprefix(prefix) in wanted)
    most = max(found.values(), default=0)
    return sorted(prefix for prefix, number in found.items() if number == most)


def local_name(name: str, prefix: str) -> str:
    """Without as much of the network's prefix as the name shares."""
    return name.removeprefix(max((start for start in _prefixes_of(prefix) if name.startswith(start)), key=len))


def serves_training(name: str) -> bool:
    """Whether a tensor belongs to a loss or a metric, and so cannot change what a network answers."""
    of_a_layer = name.endswith(("weight", "bias"))
    return bool(_LOSS.search(name) or (_BOOKKEEPING.search(name) and not of_a_layer))


def may_compute(name: str, dimensions: int) -> bool:
    """Whether a tensor looks like part of a layer, or like a factor or a term of the outputs."""
    return "." in name or dimensions > 1 or bool(_COMPUTING.search(name))
