"""From what people type to checked values."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hilum.domain.errors import InputError

Checked = TypeVar("Checked", bound=BaseModel)


def validated(kind: type[Checked], fields: Mapping[str, Any], where: str) -> Checked:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        message = (
            "no such option" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        )
        raise InputError(
            ": ".join(filter(None, [where, place, message])), anonymous="a setting has a value that cannot be used"
        ) from None
