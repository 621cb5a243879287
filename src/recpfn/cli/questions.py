"""The commands that ask one question of a log or a saved folder, apart from `recommend`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from recpfn.cli.flags import Text, Texts, drop_unset, flag, with_groups
from recpfn.cli.lists import Among, At, Context, Length, OutputFlags, RuleFlags, SeenFlags, Target, Within, context_of
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags
from recpfn.cli.scoring import EngineFlags, lists_in_parts, score_on_ray
from recpfn.cli.terminal import say
from recpfn.engine.rules.rule import filter_of
from recpfn.errors import DataError


@with_groups
def groups(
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
    options = drop_unset({"target": target, "context": context_of(context), "at": at, "within": within})
    options |= rules.options() | {"by": by, "k": k, "per_group": per_group, "exclude_seen": seen.value()}
    if engine != EngineFlags():
        has_other_flags = bool(for_user or any(items.files) or log.flags())
        return score_on_ray(source, options, engine, out, model, [], has_other_flags)
    out.check(*source, *items.files, *rules.files)
    recommender = open_recommender(source, log, items, model)
    out.write_parts(lists_in_parts(recommender, recommender.recommend_groups, for_user, options), recommender)


@with_groups
def rerank(
    source: Source,
    found: Annotated[list[str], flag(text="A result of the search, best first; repeat for more.", metavar="ID")],
    out: OutputFlags,
    rules: RuleFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    for_user: Annotated[Text, flag(text="The visitor; by default an anonymous one.", metavar="ID")] = None,
    personal: Annotated[float, flag(text="From 0, the search's own order, to 1; 0.5 by default.")] = 0.5,
    k: Annotated[int | None, flag("-k", "--k", text="The length of the list; by default all results.")] = None,
) -> None:
    """Put a search's results in an order that suits one user.

    Example: recpfn rerank shop --for-user 17 --found TE1 --found CO1
    """
    out.check(*source, *items.files, *rules.files)
    options = rules.options()
    recommender = open_recommender(source, log, items, model)
    out.write(recommender.rerank(for_user, found, personal=personal, k=k, **options), recommender)


@with_groups
def score(
    source: Source,
    pairs: Annotated[str, flag(text="A table with a user and an item column.", metavar="FILE")],
    out: OutputFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    target: Target = None,
    at: At = None,
    within: Within = None,
) -> None:
    """Add a score to each given pair of a user and an item.

    Example: recpfn score shop --pairs pairs.csv -o scored.csv
    """
    out.check(*source, pairs, *items.files)
    recommender = open_recommender(source, log, items, model)
    out.write(recommender.score(pairs, **drop_unset({"target": target, "at": at, "within": within})), recommender)


@with_groups
def trending(
    source: Source,
    out: OutputFlags,
    rules: RuleFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    k: Length = 10,
    target: Target = None,
    among: Among = None,
) -> None:
    """List the items that will have the most events in the coming period.

    Example: recpfn trending shop --among country=DE --where in_stock=yes
    """
    out.check(*source, *items.files, *rules.files)
    options = rules.options()
    segment = filter_of(among, "--among")
    recommender = open_recommender(source, log, items, model)
    out.write(recommender.trending(k, target=target or None, among=segment, **options), recommender)


@with_groups
def audience(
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
    min_score: Annotated[float | None, flag(text="Leave out users under this probability.", metavar="N")] = None,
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


@with_groups
def place(
    folder: Annotated[Path, typer.Argument(help="A folder that recpfn fit saved.")],
    placements: Annotated[Path, typer.Argument(help="A TOML file of slots and pages.")],
    name: Annotated[str, typer.Argument(help="A slot or a page of it.")],
    out: OutputFlags,
    for_user: Annotated[Text, flag(text="The visitor; by default an anonymous one.", metavar="ID")] = None,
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
    out.write(recommender.place(site, name, **drop_unset(visit)), recommender)


@with_groups
def explain(
    source: Source,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    for_user: Annotated[Text, flag(text="The history is this user's.", metavar="ID")] = None,
    after: Annotated[Texts, flag(text="Or give its items, oldest first.", metavar="ID")] = None,
    suggestion: Annotated[Text, flag(text="The item to explain; by default the first one.", metavar="ID")] = None,
    question: Annotated[
        str, flag(text="What it answered: next (the default), similar, together, cart, again ...")
    ] = "next",
    plot: Annotated[Path | None, flag(text="Also draw a map, as .png, .svg or .pdf; needs the extra `plot`.")] = None,
) -> None:
    """Show the counts and real sequences behind a suggestion.

    Example: recpfn explain events.csv --items items.csv --for-user 17
    """
    if bool(for_user) == bool(after):
        raise DataError("Give the history with either --for-user ID or --after ID.")
    if plot:
        from recpfn.engine.explaining.plotting import check_plot

        check_plot(plot)
    recommender = open_recommender(source, log, items, model)
    if suggestion is None:
        best = recommender.recommend_next(after, k=1) if after else recommender.recommend([str(for_user)], k=1)
        if not len(best):
            raise DataError("This history holds every item, so nothing is suggested. Name one with --suggestion.")
        suggestion = best["item_id"][0]
    asked: Any = question
    say(recommender.explain(after or recommender.history(str(for_user)), suggestion, question=asked, plot=plot))
