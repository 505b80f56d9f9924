"""Figure 1."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from homeroom.reporting import plots

_WASH, _SHARED, _OWN = "#f4f6f9", "#dce9f8", "#e4f3ec"
_ROOM = (  # from the top: the text, and the colour
    ("Heads for each task\nregime, label, denoising", _SHARED),
    ("One trunk for all tasks", _SHARED),
    ("An adapter for each task", _SHARED),
    ("iot, band, watch, phone, tablet\nrows never leave", _OWN),
)


def architecture() -> Figure:
    figure = plots.figure(9, 5.4)
    axes = figure.add_subplot(xlim=(0, 90), ylim=(0, 54))
    axes.set_axis_off()
    _box(axes, (1, 42.5, 88, 11), "", _WASH)
    axes.text(3, 51.3, "Coordinator, on one of the edge servers", weight="bold", va="center")
    duties = (
        "Bins, K-means regimes\nand Gaussian mixtures",
        "Consensus ADMM on\nthe shared network",
        "Fairness weights by dual ascent:\ntasks α, rooms p, groups F",
    )
    for place, (duty, name) in enumerate(zip(duties, ("1", "2", "n"), strict=True)):
        left = 1 + 30 * place
        _box(axes, (left + 2, 44, 24, 5.2), duty, _SHARED)
        _box(axes, (left, 0.5, 28, 35.5), "", _WASH)
        _box(axes, (left + 2, 31.2, 24, 3.4), "Gate: clip, charge, add noise", "#fdf0d2")
        _arrow(axes, left + 12.5, 34.9, 42.2)
        _arrow(axes, left + 15.5, 42.2, 36.3)
        axes.text(left + 11.5, 39.2, "noisy sums", ha="right", va="center", color=plots.MUTED)
        axes.text(left + 16.5, 39.2, "model, weights", va="center", color=plots.MUTED)
        axes.text(left + 2, 2.2, f"Edge server of room {name}", weight="bold", va="center")
        _box(axes, (left + 7, 25.4, 19, 4.6), "The room's own experts,\nthresholds and alerts", _OWN)
        _arrow(axes, left + 4.5, 23.8, 31.2)
        top = 23.8
        for text, colour in _ROOM:
            height = 4.6 if "\n" in text else 3.0
            _box(axes, (left + 2, top - height, 24, height), text, colour)
            _arrow(axes, left + 14, top, top + 1.6)
            top -= height + 1.6
    return figure


def _box(axes: Axes, bounds: tuple[float, float, float, float], text: str, colour: str) -> None:
    left, bottom, width, height = bounds
    shape = "round,pad=0,rounding_size=0.7"
    axes.add_patch(FancyBboxPatch((left, bottom), width, height, shape, facecolor=colour, edgecolor=plots.RULE))
    axes.text(left + width / 2, bottom + height / 2, text, ha="center", va="center")


def _arrow(axes: Axes, x: float, start: float, end: float) -> None:
    axes.annotate(
        "", (x, end), (x, start), arrowprops={"arrowstyle": "-|>", "color": plots.MUTED, "shrinkA": 0, "shrinkB": 0}
    )
