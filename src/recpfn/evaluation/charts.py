"""The pages' charts, as SVG whose text stays text. They are narrow, so that a phone can show them whole."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

WIDTH = 4.4  # inches
MOST_LABELS = 5  # along a line's axis, which then do not touch
COLOURS = ("#1d5fb8", "#d9730d", "#2f8a57", "#8b5cb8")
GREY = "#aab3c0"
GREY_KINDS = ("simple rule", "control")
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recpfn",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Bar(NamedTuple):
    label: str
    kind: str  # which decides its colour
    value: float
    low: float
    high: float


def bars(rows: Sequence[Bar], axis: str, as_percent: bool = True) -> Markup:
    """Draw bars with their intervals. Those of simple rules and controls are grey."""
    with _chart(1.25 + 0.3 * len(rows)) as (axes, out):
        kinds = sorted({row.kind for row in rows}, key=lambda kind: kind in GREY_KINDS)
        handles = []
        for kind, colour in zip(kinds, cycle(COLOURS), strict=False):
            places = [place for place, row in enumerate(rows) if row.kind == kind]
            lengths = [rows[place].value for place in places]
            handles.append(axes.barh(places, lengths, color=GREY if kind in GREY_KINDS else colour))
        values = [row.value for row in rows]
        margins = [[max(row.value - row.low, 0) for row in rows], [max(row.high - row.value, 0) for row in rows]]
        handles.append(axes.errorbar(values, range(len(rows)), xerr=margins, fmt="none", ecolor="#1c2430", capsize=3))
        axes.set_yticks(range(len(rows)), [_short(row.label) for row in rows])
        axes.invert_yaxis()
        axes.set_xlabel(textwrap.fill(axis, 36))
        axes.locator_params("x", nbins=4)
        if as_percent:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        labels = [*kinds, "95% interval"]
        axes.figure.legend(
            handles, labels, loc="outside upper center", ncols=min(len(handles), 3), fontsize=9, columnspacing=1
        )
    return out[0]


def reliability(predicted: Sequence[float], observed: Sequence[float]) -> Markup:
    """Draw observed rates against predicted probabilities, with the diagonal on which they would agree."""
    with _chart(3.6) as (axes, out):
        top = 1.1 * max(*predicted, *observed, 1e-6)
        axes.plot([0, top], [0, top], color=GREY, linestyle="--", label="perfect")
        axes.plot(predicted, observed, color=COLOURS[0], marker="o", label="a tenth of the scores")
        axes.set(xlabel="Predicted probability", ylabel="Observed rate", xlim=(0, top), ylim=(0, top))
        axes.locator_params(nbins=5)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.figure.legend(loc="outside upper center", ncols=2, fontsize=9)
    return out[0]


def lines(series: Mapping[str, Sequence[float]], ticks: Sequence[str], x_axis: str, y_axis: str) -> Markup:
    """Draw a line of shares for each series."""
    with _chart(3.2) as (axes, out):
        styles = zip(series.values(), cycle(COLOURS), cycle("os^D"), strict=False)
        handles = [
            axes.plot(values, color=colour, marker=marker, markersize=6 if len(ticks) <= MOST_LABELS else 4)[0]
            for values, colour, marker in styles
        ]
        step = math.ceil(len(ticks) / MOST_LABELS)
        axes.set_xticks(range(0, len(ticks), step), ticks[::step], fontsize=9)
        axes.set_xticks(range(len(ticks)), minor=True)
        axes.set(xlabel=x_axis, ylabel=y_axis, ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.figure.legend(handles, list(map(_short, series)), loc="outside upper center", ncols=2, fontsize=9)
    return out[0]


@contextmanager
def _chart(height: float) -> Iterator[tuple[Any, list[Markup]]]:
    """Yield axes to draw on, and a list that holds the chart as SVG when the block ends."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text
        figure = Figure((WIDTH, height), layout="constrained")
        out: list[Markup] = []
        file = io.StringIO()
        yield figure.subplots(), out
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = file.getvalue()[file.getvalue().index("<svg") :]
    out.append(Markup(re.sub(r"<style.*?</style>", "", svg, count=1, flags=re.DOTALL)))  # it would style the whole page


def _short(label: str) -> str:
    return label if len(label) <= 22 else label[:21] + "…"
