"""Groups of flags that several commands share. A group is a dataclass, and a command takes it as one argument."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

import typer

from recpfn.errors import DataError


def flag(*names: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass argument as a flag of its own."""
    own = inspect.signature(command).parameters
    groups = {name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]
    listed = [p for name, p in own.items() if name not in groups] + [p for f in fields.values() for p in f.values()]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {name: groups[name](**{key: values.pop(key) for key in fields[name]}) for name in groups}  # type: ignore[operator]
        command(**values, **built)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in listed])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in listed}
    return run


def pairs(values: list[str] | None, name: str) -> list[tuple[str, str]]:
    """From flags written NAME=VALUE."""
    if faulty := [value for value in values or () if "=" not in value]:
        raise DataError(f"{name} takes NAME=VALUE, not {faulty[0]!r}.")
    return [(key, value) for key, _, value in (pair.partition("=") for pair in values or ())]


def json_or_text(value: str) -> Any:
    try:
        return json.loads(value)
    except ValueError:
        return value


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
