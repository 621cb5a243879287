"""A benchmark made of parts, each of which yields the rows of one table."""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.tables import Row, print_table

Part = Callable[[Any], Iterable[Row]]


def parser_for(description: str | None, parts: Sequence[Part], name: str) -> argparse.ArgumentParser:
    named = {part.__name__: part for part in parts}

    def part(name: str) -> Part:
        if name not in named:
            raise argparse.ArgumentTypeError(f"there is no part {name}")
        return named[name]

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of the logs")
    parser.add_argument("parts", nargs="*", type=part, metavar="part", help=f"by default all: {', '.join(named)}")
    parser.add_argument("--work", type=Path, default=Path("runs", name), help="where the results are kept")
    return parser


def run_parts(parts: Sequence[Part], options: argparse.Namespace, subject: Any) -> None:
    options.work.mkdir(parents=True, exist_ok=True)
    for part in options.parts or parts:
        path = options.work / f"{part.__name__}.json"
        if not path.exists():
            path.write_text(json.dumps(list(part(subject))), encoding="utf-8")
        print_table(f"{part.__name__}: {str(part.__doc__).splitlines()[0]}", json.loads(path.read_bytes()))
