from typing import Annotated

from recpfn.cli.flags import flag, with_groups
from recpfn.cli.lists import Among, At, OutputFlags, SeenFlags, Target, filter_of
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags


@with_groups
def command(
    source: Source,
    for_item: Annotated[list[str], flag(text="An item of the campaign; repeat for more.", metavar="ID")],
    out: OutputFlags,
    seen: SeenFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    k: Annotated[int, flag("-k", "--k", text="The size of each audience; 1,000 by default.")] = 1000,
    target: Target = None,
    among: Among = None,
    at: At = None,
) -> None:
    """List the users who are most likely to take an item.

    Example: recpfn audience shop --for-item CO3 -k 500 -o mailing.csv
    """
    out.check(*source, *items.files)
    segment, recommender = filter_of(among, "--among"), open_recommender(source, log, items, model)
    found = recommender.recommend_users(
        for_item, k=k, exclude_seen=seen.value(), target=target or None, among=segment, at=at
    )
    out.write(found, recommender)
