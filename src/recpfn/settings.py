"""The base class of every group of named options."""

import difflib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from recpfn.errors import DataError


class Settings(BaseModel):
    """Options that cannot be changed once they are read.

    An unknown key is an error that names the nearest known one.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str) -> Self:
        """Check the values, and raise a DataError that starts with `source` and lists every fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise DataError(f"{source}: {'; '.join(_describe(cls, fault) for fault in error.errors())}.") from None


def _describe(model: type[BaseModel], fault: Any) -> str:
    place = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removesuffix(".")
    if fault["type"] == "extra_forbidden":
        message = _unknown_key(model, fault["loc"][-1])
    return f"{place}: {message}" if place else message


def _unknown_key(model: type[BaseModel], key: object) -> str:
    """Say that a key is unknown, and name the nearest key of this model or of one within it."""
    schema = model.model_json_schema(mode="serialization")
    known = [name for part in (schema, *schema.get("$defs", {}).values()) for name in part.get("properties", ())]
    nearest = difflib.get_close_matches(str(key), [name for name in known if name != key], 1)
    return f"unknown key (did you mean {nearest[0]!r}?)" if nearest else "unknown key"
