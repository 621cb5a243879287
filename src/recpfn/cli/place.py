from pathlib import Path
from typing import Annotated

import typer

from recpfn.cli.flags import flag, pairs, with_groups
from recpfn.cli.lists import At, Context, OutputFlags
from recpfn.cli.reading import Text, Texts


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
) -> None:
    """Fill a slot or a page of a site, under its own rules.

    Example: recpfn place shop placements.toml product --for-item CO1
    """
    from recpfn import Placements, RecPFN

    out.check(str(placements))
    read, known, recommender = (
        Placements.read(placements),
        dict(pairs(context, "--context")) or None,
        RecPFN.load(folder),
    )
    lists = recommender.place(read, name, user=for_user, item=for_item, cart=cart, found=found, context=known, at=at)
    out.write(lists, recommender)
