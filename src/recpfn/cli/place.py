from pathlib import Path
from typing import Annotated, Any

import typer

from recpfn.cli.flags import Text, Texts, flag, given, with_groups
from recpfn.cli.lists import At, Context, OutputFlags, context_of
from recpfn.engine.rules.rule import filter_of


@with_groups
def command(
    folder: Annotated[Path, typer.Argument(help="A folder that recpfn fit saved.")],
    placements: Annotated[Path, typer.Argument(help="A TOML file of slots and pages.")],
    name: Annotated[str, typer.Argument(help="A slot or a page of it.")],
    out: OutputFlags,
    for_user: Annotated[Text, flag(text="The visitor; by default a stranger.", metavar="ID")] = None,
    for_item: Annotated[Text, flag(text="The page's item.", metavar="ID")] = None,
    cart: Annotated[Texts, flag(text="An item of the open cart; repeat for more.", metavar="ID")] = None,
    found: Annotated[Texts, flag(text="A result of the search; repeat for more.", metavar="ID")] = None,
    context: Context = None,
    at: At = None,
    where: Annotated[Texts, flag(text="A filter beside each slot's own, as category=tea.", metavar="CONDITION")] = None,
    offset: Annotated[int | None, flag(text="The places to skip, for a later page.", metavar="N")] = None,
) -> None:
    """Fill a slot or a page of a site, under its own rules.

    Example: recpfn place shop placements.toml product --for-item CO1
    """
    from recpfn import Placements, RecPFN

    out.check(str(placements))
    site = Placements.read(placements)
    visit: dict[str, Any] = {
        "user": for_user,
        "item": for_item,
        "cart": cart,
        "found": found,
        "at": at,
        "offset": offset,
    }
    visit |= {"context": context_of(context), "where": filter_of(where, "--where")}
    recommender = RecPFN.load(folder)
    out.write(recommender.place(site, name, **given(visit)), recommender)
