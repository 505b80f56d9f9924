"""One look for every plot, and plots as inline SVG. Nothing here touches pyplot or needs a display.

Draw inside `with style():`, or in a function under `@style()`, on a figure from `figure()`.
"""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from markupsafe import Markup, escape
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

INK, MUTED, RULE = "#1d2733", "#5b6878", "#d9dee5"
ACCENT, ALERT, WARNING, GOOD = "#1f5fa8", "#b3261e", "#d98a00", "#1d7a55"
COLOURS = (ACCENT, "#e08a00", "#009e73", "#cc5f9b", "#56b4e9", "#7a5195", "#d55e00", MUTED)  # safe for colour blindness

NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": RULE,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": MUTED,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "grid.color": "#eceff3",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # the browser's fonts draw the text, so any script shows
    "svg.hashsalt": "homeroom",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.color": RULE,
    "ytick.labelcolor": MUTED,
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # matplotlib's font only measures the text
        yield


def figure(width: float = 9.0, height: float = 3.0) -> Figure:
    """In inches. The default is as wide as a page's text."""
    return Figure((width, height), layout="constrained")


@style()
def svg(figure: Figure) -> Markup:
    """The figure as an element for a page. Text stays text, so a log axis needs a plain formatter for its ticks."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    figure.savefig(drawn := io.StringIO(), format="svg", metadata=NO_METADATA)
    element = drawn.getvalue()[drawn.getvalue().index("<svg") :]
    # Every figure numbers its groups from 1, and ids must be unique in a page.
    named = (text for axes in figure.axes for text in (axes.get_title("left"), axes.get_ylabel(), axes.get_xlabel()))
    label = escape("; ".join(dict.fromkeys(filter(None, named))) or "Diagram")
    start = f'<svg class="plot" role="img" aria-label="{label}"'
    return Markup(re.sub(r'<g id="[^"]*"', "<g", element).replace("<svg", start, 1))
