"""Groups of flags that several commands share. A group is a dataclass, and a command takes it as one argument."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

import typer

Text = str | None
Texts = list[str] | None


def flag(*names: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass argument as a flag of its own."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flags = [parameter for name, parameter in parameters.items() if name not in groups]
    flags += [parameter for of_group in fields.values() for parameter in of_group.values()]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {name: group(**{key: values.pop(key) for key in fields[name]}) for name, group in groups.items()}
        command(**values, **built)

    vars(run)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flags])
    run.__annotations__ = {each.name: each.annotation for each in flags}
    return run


def json_or_text(value: str) -> Any:
    try:
        return json.loads(value)
    except ValueError:
        return value


def drop_unset(values: dict[str, Any]) -> dict[str, Any]:
    """Return the values of the flags that were given."""
    return {name: value for name, value in values.items() if value is not None}
