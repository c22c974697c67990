"""A comparison as a picture: best fitness and success by evaluations."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from evodb.arrays import Floats
from evodb.audit.compare import Comparison, Group
from evodb.errors import EvodbError
from evodb.marks import MARK
from evodb.pages.style import PALETTE, colours, scale
from evodb.report.files import writable
from evodb.settings import File
from evodb.text import brief

_METADATA = {".png": {"Software": MARK}, ".svg": {"Creator": MARK, "Date": None}}
_DASHES = ("-", "--", ":", "-.")


def write_plot(comparison: Comparison, destination: File) -> Path:
    suffix = Path(destination).suffix.lower()
    if suffix not in _METADATA:
        raise EvodbError(f"a plot's name ends in .png or .svg, unlike {destination}")
    path = writable(destination)
    with rc_context({"svg.fonttype": "none", "font.size": 9, "axes.edgecolor": "#a3adba"}):
        _figure(comparison).savefig(path, dpi=130, metadata=_METADATA[suffix])
    return path


def _caption(group: Group) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in group.name)
    name = brief(name, width=30)
    return f"{name} ({group.runs} runs)" if group.runs > 1 else name


def _drawable(group: Group) -> Floats:
    """The quartiles, less any penalty so huge that it would overflow an axis."""
    lines = np.array([group.curve.low, group.curve.median, group.curve.high])
    return np.where(np.abs(lines) < 1e150, lines, np.nan)


def _figure(comparison: Comparison) -> Figure:
    groups = comparison.groups
    has_target = any(group.successes is not None for group in groups)
    columns = min(len(groups), 4 if has_target else 3)
    figure = Figure(
        (9 if has_target else 7, 3.3 + 0.2 * len(groups) / columns), layout="constrained"
    )
    panels = figure.subplots(1, 2 if has_target else 1, squeeze=False)[0]
    fitness, success, lines = panels[0], panels[-1], []
    palette = colours(group.name for group in groups)
    shade = min(0.16, 0.5 / len(groups))
    for number, group in enumerate(groups):
        curve, colour = group.curve, palette[group.name]
        style = {"color": colour, "linestyle": _DASHES[number // len(PALETTE) % len(_DASHES)]}
        style |= {"drawstyle": "steps-post", "marker": "o" if len(curve.evaluations) == 1 else ""}
        low, median, high = _drawable(group)
        lines += fitness.plot(curve.evaluations, median, **style)
        band = {"color": colour, "alpha": shade, "linewidth": 0, "step": "post"}
        fitness.fill_between(curve.evaluations, low, high, **band)
        if group.successes is not None:
            success.plot(curve.evaluations, curve.reached, **style)
    fitness.set_yscale(scale(np.hstack(list(map(_drawable, groups)))))
    fitness.set_title("Best fitness: median and middle half of the runs", loc="left")
    if has_target:
        goal = "their target" if comparison.target is None else brief(comparison.target)
        success.set_title(f"Runs that have reached {goal}", loc="left")
        success.set_ylim(-0.03, 1.03)
        success.yaxis.set_major_formatter(PercentFormatter(1))
    for panel in panels:
        panel.set_xlabel("evaluations")
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.grid(color="#edf0f4")
        panel.set_axisbelow(True)
        panel.spines[["top", "right"]].set_visible(False)
    captions = list(map(_caption, groups))
    legend = figure.legend(lines, captions, loc="outside lower left", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a name may have dollar signs
    return figure
