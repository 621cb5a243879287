from pathlib import Path
from typing import Annotated, Any

from recpfn.cli.flags import Text, Texts, flag, with_groups
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags
from recpfn.cli.terminal import say
from recpfn.errors import DataError


@with_groups
def command(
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
