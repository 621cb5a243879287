"""Printing results as the tables of the docs."""

from typing import Any

Row = dict[str, Any]


def print_table(title: str, rows: list[Row]) -> None:
    header = list(dict.fromkeys(name for row in rows for name in row))
    lines = [header, ["---"] * len(header), *([_cell(row.get(name)) for name in header] for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " / ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 1 else f"{value:.1f}" if value < 100 else f"{value:,.0f}"
    return "" if value is None else str(value)
