from recpfn.cli.flags import with_groups
from recpfn.cli.opening import Log
from recpfn.cli.reading import ItemFlags, LogFlags
from recpfn.cli.terminal import say


@with_groups
def command(events: Log, items: ItemFlags, log: LogFlags) -> None:
    """Show what was understood of a log, with advice.

    Example: recpfn inspect events.csv --items items.csv
    """
    from recpfn.data.events import read_events
    from recpfn.data.summary import summarise

    summary = summarise(read_events(events, **log.options()), items.read())
    width = max(map(len, summary.facts))
    for name, value in summary.facts.items():
        say(f"{name:{width}}  {value}")
    if summary.advice:
        say("\nAdvice\n" + "\n".join(f"- {sentence}" for sentence in summary.advice))
