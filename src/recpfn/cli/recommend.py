"""`recpfn recommend`: lists for users, histories and product pages."""

from dataclasses import dataclass
from typing import Annotated, Any

from recpfn.cli.flags import Text, Texts, drop_unset, flag, with_groups
from recpfn.cli.lists import At, Context, Length, OutputFlags, RuleFlags, SeenFlags, Target, Within, context_of
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags
from recpfn.cli.scoring import EngineFlags, lists_in_parts, score_on_ray
from recpfn.errors import DataError


@dataclass
class QuestionFlags:
    for_user: Annotated[Texts, flag(text="Only for this user; repeat for more.", metavar="ID")] = None
    after: Annotated[Texts, flag(text="A history of your own, or with --for-user their cart.", metavar="ID")] = None
    for_item: Annotated[Texts, flag(text="For this item's page, as --for-user would see it.", metavar="ID")] = None
    histories: Annotated[Texts, flag(text="For the histories in these files or globs.", metavar="FILE")] = None
    relation: Annotated[Text, flag(text="With --for-item: next (the default), similar or together.")] = None
    only_seen: Annotated[bool | None, flag("--only-seen", text="Only what the user has had: buy again.")] = None
    horizon: Annotated[Text, flag(text="For the log's users: auto (the default), step or visit.")] = None
    target: Target = None
    context: Context = None
    at: At = None
    within: Within = None

    def options(self, seen: SeenFlags) -> dict[str, Any]:
        """Return the keywords of the method that answers this question."""
        if (self.histories and (self.for_user or self.after or self.for_item)) or (self.for_item and self.after):
            raise DataError("Choose one of --for-user or --after, --for-item and --histories.")
        if self.horizon and (self.for_item or self.histories or (self.after and not self.for_user)):
            raise DataError("--horizon is for the log's users. A history of your own gets its next step.")
        if self.for_item:
            return self._options_of_item_pages(seen)
        if self.relation:
            raise DataError("--relation goes with --for-item.")
        options = {name: getattr(self, name) for name in ("only_seen", "horizon", "target", "at", "within")}
        return drop_unset(options | {"exclude_seen": seen.value(), "context": context_of(self.context)})

    def _options_of_item_pages(self, seen: SeenFlags) -> dict[str, Any]:
        if seen.value() is not None or self.context or self.only_seen or self.within:
            raise DataError("--for-item takes no --include-seen, --exclude-seen, --only-seen, --within or --context.")
        if self.for_user and len(self.for_user) > 1:
            raise DataError("--for-item takes one --for-user, who is the page's visitor.")
        visitor = self.for_user[0] if self.for_user else None
        return drop_unset({"relation": self.relation, "target": self.target, "at": self.at, "user": visitor})


@with_groups
def recommend(
    source: Source,
    out: OutputFlags,
    asked: QuestionFlags,
    seen: SeenFlags,
    rules: RuleFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    engine: EngineFlags,
    k: Length = 10,
) -> None:
    """Recommend items for users, histories or product pages.

    Example: recpfn recommend events.csv --items items.csv -o out.csv
    """
    options: dict[str, Any] = asked.options(seen) | rules.options() | {"k": k}
    if engine != EngineFlags():
        has_other_flags = bool(asked.for_user or asked.after or asked.for_item or any(items.files) or log.flags())
        return score_on_ray(source, options, engine, out, model, asked.histories or [], has_other_flags)
    out.check(*source, *(asked.histories or ()), *items.files, *rules.files)
    recommender = open_recommender(source, log, items, model)
    if asked.for_item:
        out.write(recommender.recommend_to_items(asked.for_item, **options), recommender)
    elif asked.histories:
        from recpfn.ingest.loading import load_table

        out.write(recommender.recommend_next(load_table(asked.histories, "histories").frame, **options), recommender)
    elif asked.after and not asked.for_user:
        out.write(recommender.recommend_next(asked.after, **options), recommender)
    else:
        options["after"] = asked.after or None
        out.write_parts(lists_in_parts(recommender, recommender.recommend, asked.for_user, options), recommender)
