"""Reads the YAML and JSON that people write, within limits that a few hundred bytes could otherwise break."""

import json
from collections.abc import Hashable
from typing import Any

import yaml

from hilum.domain.errors import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 50_000
"""Each alias counts as all that it stands for."""


class _LimitError(Exception):
    """Its message is the `problem` of a `refusal`."""


class _TextLoader(yaml.SafeLoader):
    """Keeps `no`, `007` and `1.0` as typed, since they are labels. Only null and `<<` are special."""

    yaml_implicit_resolvers = {
        start: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._depth = 0
        self._values = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Counts while it reads, so that a refusal comes before anything is expanded."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _LimitError(f"is nested past the limit of {MAX_DEPTH} levels")
        is_alias = self.check_event(yaml.AliasEvent)
        before = self._values
        node = super().compose_node(parent, index)
        # An alias inside its own anchor has no size yet, and no end.
        self._values += self._sizes.get(id(node), MAX_VALUES + 1) if is_alias else 1
        self._sizes.setdefault(id(node), self._values - before)
        if self._values > MAX_VALUES:
            raise _LimitError(f"holds more than the limit of {MAX_VALUES:,} values, counting its aliases in full")
        self._depth -= 1
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """YAML would let the later of two equal keys win in silence."""
        node = super().compose_mapping_node(anchor)
        earlier: dict[Hashable, yaml.Node] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            first = earlier.setdefault(key.value, value)
            if first is not value and first.value != value.value:
                raise _LimitError(f"sets on line {key.start_mark.line + 1} what an earlier line has set; keep one")
        return node


def refusal(where: str, problem: str) -> InputError:
    """`problem` completes a sentence about the file, and quotes nothing of it."""
    return InputError(f"{where} {problem}", anonymous=f"a settings file {problem}")


def _check_depth(document: Any) -> None:
    level = [document]
    for _ in range(MAX_DEPTH):
        containers = [value for value in level if isinstance(value, dict | list)]
        level = [item for value in containers for item in (value.values() if isinstance(value, dict) else value)]
    if level:
        raise _LimitError(f"is nested past the limit of {MAX_DEPTH} levels")


def load_document(content: bytes, where: str) -> Any:
    """JSON if `where` ends in `.json`, and else YAML."""
    if len(content) > MAX_BYTES:
        raise refusal(where, "is over the limit of 1 MiB")
    is_json = where.endswith(".json")
    try:
        document = json.loads(content) if is_json else yaml.load(content, _TextLoader)  # noqa: S506
        _check_depth(document)
    except _LimitError as error:
        raise refusal(where, str(error)) from None
    except RecursionError:
        raise refusal(where, f"is nested past the limit of {MAX_DEPTH} levels") from None
    except Exception as error:  # a tag such as !!bool raises any kind for a value that does not fit it
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}; look there for tabs, odd spaces or an open quotation mark" if mark else ""
        if isinstance(error, yaml.reader.ReaderError):
            place = "; save it as plain text in UTF-8"
        raise refusal(where, f"is not valid {'JSON' if is_json else 'YAML'}{place}") from None
    return document
