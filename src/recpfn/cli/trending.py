from recpfn.cli.flags import with_groups
from recpfn.cli.lists import Among, Length, OutputFlags, RuleFlags, Target
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags
from recpfn.engine.rules.rule import filter_of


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
    """List the items that will have the most events in the coming period.

    Example: recpfn trending shop --among country=DE --where in_stock=yes
    """
    out.check(*source, *items.files, *rules.files)
    options = rules.options()
    segment = filter_of(among, "--among")
    recommender = open_recommender(source, log, items, model)
    out.write(recommender.trending(k, target=target or None, among=segment, **options), recommender)
