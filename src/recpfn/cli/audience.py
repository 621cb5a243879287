from typing import Annotated

from recpfn.cli.flags import flag, with_groups
from recpfn.cli.lists import Among, At, OutputFlags, SeenFlags, Target, Within
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags
from recpfn.engine.rules.rule import filter_of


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
    within: Within = None,
    min_score: Annotated[float | None, flag(text="The chance under which a user is left out.", metavar="N")] = None,
) -> None:
    """List the users who are most likely to take an item.

    Example: recpfn audience shop --for-item CO3 -k 500 -o mailing.csv
    """
    out.check(*source, *items.files)
    segment = filter_of(among, "--among")
    recommender = open_recommender(source, log, items, model)
    found = recommender.recommend_users(
        for_item,
        k=k,
        exclude_seen=seen.value(),
        target=target or None,
        among=segment,
        at=at,
        within=within,
        min_score=min_score,
    )
    out.write(found, recommender)
