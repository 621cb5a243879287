"""The pages' charts, as SVG whose text stays text. They are narrow, so that a phone can show them whole."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

from markupsafe import Markup

from recpfn.errors import needing_extra

with needing_extra("report"):
    import matplotlib as mpl
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

WIDTH = 4.4  # inches
COLOURS = ("#1d5fb8", "#d9730d", "#2f8a57", "#8b5cb8")
GREY = "#aab3c0"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recpfn",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def bars(rows: Sequence[Sequence[Any]], axis: str, as_percent: bool = True) -> Markup:
    """For each (label, kind, value, low, high). The legend names the kinds, and the last kind is grey."""
    with _chart(1.25 + 0.3 * len(rows)) as (axes, out):
        kinds, handles = sorted({row[1] for row in rows}, key=lambda kind: kind.startswith(("simple", "control"))), []
        for kind, colour in zip(kinds, cycle(COLOURS), strict=False):
            own = [(place, row[2]) for place, row in enumerate(rows) if row[1] == kind]
            handles.append(
                axes.barh(*zip(*own, strict=True), color=GREY if kind.startswith(("simple", "control")) else colour)
            )
        values, reach = [row[2] for row in rows], [[row[2] - row[3] for row in rows], [row[4] - row[2] for row in rows]]
        handles.append(axes.errorbar(values, range(len(rows)), xerr=reach, fmt="none", ecolor="#1c2430", capsize=3))
        axes.set_yticks(range(len(rows)), [_short(row[0]) for row in rows])
        axes.invert_yaxis()
        axes.set_xlabel(textwrap.fill(axis, 36))
        axes.locator_params("x", nbins=4)
        if as_percent:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.figure.legend(
            handles,
            [*kinds, "95% interval"],
            loc="outside upper center",
            ncols=min(len(handles), 3),
            fontsize=9,
            columnspacing=1,
        )
    return out[0]


def lines(series: Mapping[str, Sequence[float]], ticks: Sequence[str], x_axis: str, y_axis: str) -> Markup:
    with _chart(3.2) as (axes, out):
        styles = zip(series.values(), cycle(COLOURS), cycle("os^D"), strict=False)
        handles = [axes.plot(values, color=colour, marker=marker)[0] for values, colour, marker in styles]
        axes.set_xticks(range(len(ticks)), ticks, rotation=30 * (len(ticks) > 5), fontsize=9)
        axes.set(xlabel=x_axis, ylabel=y_axis, ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.figure.legend(handles, list(map(_short, series)), loc="outside upper center", ncols=2, fontsize=9)
    return out[0]


@contextmanager
def _chart(height: float) -> Iterator[tuple[Any, list[Markup]]]:
    """The list holds the chart when the block ends."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text
        figure, out, file = Figure((WIDTH, height), layout="constrained"), list[Markup](), io.StringIO()
        yield figure.subplots(), out
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = file.getvalue()[file.getvalue().index("<svg") :]
    out.append(Markup(re.sub(r"<style.*?</style>", "", svg, count=1, flags=re.DOTALL)))  # it would style the whole page


def _short(label: str) -> str:
    return label if len(label) <= 22 else label[:21] + "…"
