from typing import Annotated

from recpfn.cli.flags import Texts, flag, given, with_groups
from recpfn.cli.lists import At, Context, OutputFlags, RuleFlags, SeenFlags, Target, Within, context_of
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags
from recpfn.cli.scoring import EngineFlags, lists_in_parts, score_on_ray


@with_groups
def command(
    source: Source,
    out: OutputFlags,
    seen: SeenFlags,
    rules: RuleFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    engine: EngineFlags,
    by: Annotated[str, flag(text="A column of the catalogue, or history.", metavar="COLUMN")] = "category",
    k: Annotated[int, flag("-k", "--k", text="The number of groups; 3 by default.")] = 3,
    per_group: Annotated[int, flag(text="The items in each; 5 by default.")] = 5,
    for_user: Annotated[Texts, flag(text="Only for this user; repeat for more.", metavar="ID")] = None,
    target: Target = None,
    context: Context = None,
    at: At = None,
    within: Within = None,
) -> None:
    """Recommend rows of categories or brands, each with its best items.

    Example: recpfn groups shop --by category --for-user 17
    """
    options = given({"target": target, "context": context_of(context), "at": at, "within": within})
    options |= rules.options() | {"by": by, "k": k, "per_group": per_group, "exclude_seen": seen.value()}
    if engine != EngineFlags():
        has_other_flags = bool(for_user or any(items.files) or log.flags())
        return score_on_ray(source, options, engine, out, model, [], has_other_flags)
    out.check(*source, *items.files, *rules.files)
    recommender = open_recommender(source, log, items, model)
    out.write_parts(lists_in_parts(recommender, recommender.recommend_groups, for_user, options), recommender)
