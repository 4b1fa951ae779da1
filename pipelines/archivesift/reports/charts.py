"""Charts in one style. They avoid pyplot, so they need no display and are thread-safe."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
MARKERS = "DsP^vX"


def create_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (6.8, 4.0)
) -> tuple[Figure, list[Axes]]:
    """Return a figure of `size` inches and its styled axes, in row-major order."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    panels: list[Axes] = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.set_prop_cycle(color=COLOURS * 3, linestyle=[style for style in ("-", "--", ":") for _ in COLOURS])
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e4e8ed")
        axes.set_axisbelow(True)
    return figure, panels


def draw_line_chart(
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]],
    *,
    x_label: str,
    y_label: str,
    points: Mapping[str, tuple[float, float]] | None = None,
    x_limits: tuple[float, float] | None = None,
    y_limits: tuple[float, float] | None = None,
) -> Figure:
    """Draw `lines`, each a named (x, y) series, and named `points` such as the current cut-off."""
    figure, [axes] = create_figure()
    for name, (x, y) in lines.items():
        axes.plot(x, y, label=escape_mathtext(name))
    for index, (name, point) in enumerate((points or {}).items()):
        marker = MARKERS[index % len(MARKERS)]
        axes.plot(*point, marker=marker, linestyle="none", color="#1d2530", label=escape_mathtext(name), clip_on=False)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=x_limits, ylim=y_limits)
    axes.legend(frameon=False)
    return figure


def draw_bar_chart(categories: Sequence[str], series: Mapping[str, ArrayLike], *, y_label: str) -> Figure:
    """Draw a group of bars for each of `categories`, with one bar from each of `series`."""
    figure, [axes] = create_figure()
    positions, width = np.arange(len(categories)), 0.8 / len(series)
    for index, (name, values) in enumerate(series.items()):
        axes.bar(positions + (index + 0.5) * width - 0.4, values, width, label=escape_mathtext(name))
    axes.set_xticks(positions, [escape_mathtext(name) for name in categories], rotation=35, ha="right")
    axes.set_ylabel(y_label)
    axes.grid(axis="x", visible=False)
    if len(series) > 1:
        axes.legend(frameon=False)
    return figure


def escape_mathtext(text: str) -> str:
    """Escape `text` so that Matplotlib does not parse it as a formula."""
    return text.replace("$", r"\$")
