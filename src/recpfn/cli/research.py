"""The commands for research: pretraining, and the synthetic data that it uses."""

import math
from pathlib import Path
from typing import Annotated

import typer

from recpfn.cli.flags import flag
from recpfn.cli.terminal import note
from recpfn.errors import DataError, needing_extra

RecipeName = Annotated[str, typer.Argument(help="A TOML file, or a name: evidence, transformer, paper, tiny ...")]


def pretrain(
    recipe: RecipeName,
    output: Annotated[Path | None, flag("-o", "--output", text="The run's folder; runs/RECIPE by default.")] = None,
    device: Annotated[str, flag(text="auto (the default), cpu, cuda ...")] = "auto",
    minutes: Annotated[float, flag(text="Save and stop after this long, at the end of an epoch.")] = math.inf,
) -> None:
    """Pretrain a network on synthetic logs. The same command resumes it.

    Example: recpfn pretrain tiny -o runs/tiny

    On several processes: torchrun --nproc-per-node 4 -m recpfn pretrain paper
    """
    with needing_extra("torch"):
        from recpfn.pretrain.recipe import load_recipe
        from recpfn.pretrain.run import pretrain

    def report(record: dict[str, float]) -> None:
        note("  ".join(f"{name} {value:.4g}" for name, value in record.items()))

    folder = output or Path("runs") / Path(recipe).stem
    if not pretrain(load_recipe(recipe), folder, device=device, on_epoch=report, minutes=minutes):
        note(f"The run is saved in {folder}. The same command continues it.")


def simulate(
    output: Annotated[Path, flag("-o", "--output", text="A folder for the three files.", metavar="FOLDER")],
    prior: Annotated[
        str, flag(text="wide (the default), shop, media, store, graph, latent, or file.py:function.")
    ] = "wide",
    items: Annotated[int, flag(text="The size of the catalogue; 500 by default.")] = 500,
    events: Annotated[int, flag(text="About the most events; 50,000 by default.")] = 50_000,
    width: Annotated[int, flag(text="Of the item vectors; 384 by default.")] = 384,
    seed: Annotated[int, flag(text="Each gives another world; 0 by default.")] = 0,
) -> None:
    """Write a synthetic world as ordinary files.

    They are events.csv, items.csv and embeddings.parquet.

    Example: recpfn simulate -o world --prior graph --seed 1
    """
    from recpfn.io.output import write_table
    from recpfn.prior.export import Simulation, simulate

    settings = {"shares": {prior: 1}, "items": (items, items), "events": events}
    tables = simulate(Simulation.parse({"prior": settings, "width": width, "seed": seed}, "simulate"))
    files = {"events.csv": tables.events, "items.csv": tables.items, "embeddings.parquet": tables.embeddings}
    if taken := [name for name in files if (output / name).exists()]:
        raise DataError(f"{output / taken[0]} exists already. Choose another folder.")
    output.mkdir(parents=True, exist_ok=True)
    for name, table in files.items():
        write_table(table, output / name)
    note(f"{output}: {tables.events.height:,} events on {tables.items.height:,} items.")


def bank(
    recipe: RecipeName,
    output: Annotated[Path | None, flag("-o", "--output", text="Also write it to a .parquet or .jsonl file.")] = None,
    device: Annotated[str, flag(text="auto (the default), cpu, cuda ...")] = "auto",
) -> None:
    """Compose and encode a recipe's bank of titles.

    Example: recpfn bank paper
    """
    import polars as pl

    from recpfn._native.devices import choose_device
    from recpfn.io.output import check_destination, write_table
    from recpfn.pretrain.recipe import load_recipe
    from recpfn.prior.titles import compose_titles

    with needing_extra("torch"):
        from recpfn.pretrain.run import build_bank

    if output and check_destination(output) not in ("parquet", "jsonl"):
        raise DataError(f"{output} cannot hold vectors. Name a .parquet or .jsonl file.")
    settings = load_recipe(recipe)
    bank = build_bank(settings, str(choose_device(device)))
    if bank.vectors is None:
        note(f"The bank of {recipe} holds random vectors alone, so there is nothing to build.")
        return
    rows = [(topic, title) for topic, titles in compose_titles(settings.bank.titles).items() for title in titles]
    note(f"The bank holds {len(rows):,} titles on {len(bank.vectors)} topics.")
    if output:
        table = pl.DataFrame(rows, ["topic", "title"], orient="row")
        write_table(table.with_columns(vector=bank.vectors.reshape(-1, bank.width)), output)


PYTHON_HELP = "The other machine's Python, such as 3.12. The kit then holds wheels of pydantic and safetensors for it."


def kit(
    recipe: RecipeName,
    output: Annotated[Path, flag("-o", "--output", text="A new folder.")],
    python: Annotated[str | None, flag(text=PYTHON_HELP, metavar="VERSION")] = None,
) -> None:
    """Pack a transformer's recipe for a GPU machine that has PyTorch and no network.

    Example: recpfn kit paper -o kit --python 3.12

    Then, on that machine: python kit/run.py --minutes 10 -o runs/paper
    """
    with needing_extra("torch"):
        from recpfn.pretrain.kit import write_kit
        from recpfn.pretrain.recipe import load_recipe

    write_kit(load_recipe(recipe), output, python)
    size = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
    note(f"Wrote {output} ({size / 2**20:.1f} MiB). On the other machine, run: python {output / 'run.py'} -o FOLDER")
