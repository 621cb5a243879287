from recpfn.cli.flags import with_groups
from recpfn.cli.lists import Among, Length, OutputFlags, RuleFlags, Target, filter_of
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags


@with_groups
def command(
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
    """List the items with the most events of late.

    Example: recpfn trending shop --among country=DE --where in_stock=yes
    """
    out.check(*source, *items.files, rules.allow, rules.deny)
    options, segment, recommender = (
        rules.options(),
        filter_of(among, "--among"),
        open_recommender(source, log, items, model),
    )
    out.write(recommender.trending(k, target=target or None, among=segment, **options), recommender)
