"""The base of every group of named options: frozen, and unknown keys are errors."""

import difflib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from recpfn.errors import DataError


def _unknown(model: type[BaseModel], key: object) -> str:
    """With the nearest key, of this model or of one within it."""
    schema = model.model_json_schema(mode="serialization")
    known = [name for part in (schema, *schema.get("$defs", {}).values()) for name in part.get("properties", ())]
    near = difflib.get_close_matches(str(key), [name for name in known if name != key], 1)
    return "unknown key" + (f" (did you mean {near[0]!r}?)" if near else "")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc']))}: "
                + (_unknown(cls, fault["loc"][-1]) if fault["type"] == "extra_forbidden" else fault["msg"])
                for fault in error.errors()
            )
            raise DataError(f"{source}: {'; '.join(faults)}.") from None
