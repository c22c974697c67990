"""Plotly figures, as the plain data that the page hands to plotly.js."""

import html
import textwrap
from collections.abc import Iterable
from itertools import repeat
from typing import Any

from evodb.audit.answers import as_json
from evodb.pages.blocks import Chart
from evodb.pages.style import GREY, INK

Options = dict[str, Any]

_AXIS = {"gridcolor": "#edf0f4", "zeroline": False, "automargin": True, "ticklabelstandoff": 4}
_AXIS |= {"exponentformat": "e", "minexponent": 5, "minorloglabels": "complete"}


def label(*lines: str) -> str:
    """Text that Plotly shows as it is; it would otherwise obey tags and links."""
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def axis(title: str = "", **options: Any) -> Options:
    lines = textwrap.wrap(title, 32)  # as much as fits beside a chart
    ticks = 5 if options.get("type") == "log" else 7  # with more, 0.7, 0.8 and 0.9 collide
    return _AXIS | {"title": {"text": label(*lines), "standoff": 8}, "nticks": ticks, **options}


def series(name: str, colour: str, x: Any, y: Any, mode: str = "lines", **options: Any) -> Options:
    """One without a name is only decoration. The page makes its legend and captions from `meta`."""
    style = {"line": {"color": colour} | options.pop("line", {})}
    style["marker"] = {"color": colour} | options.pop("marker", {})
    named = {
        "name": label(name),
        "meta": {"name": name, "colour": colour},
        "showlegend": bool(name),
    }
    shown = {"hoverinfo": "none" if name else "skip", "mode": mode}
    return {"type": "scatter", "x": x, "y": y, **named, **shown, **style, **options}


def bars(name: str, colour: str, x: Any, y: Any, **options: Any) -> Options:
    trace = series(name, colour, x, y, **options) | {"type": "bar"}
    return {key: value for key, value in trace.items() if key not in ("mode", "line")}


def opening(addresses: Iterable[str], captions: Iterable[str] = repeat("")) -> Options:
    """The options of a series whose points each open a page."""
    return {"customdata": list(zip(addresses, captions, strict=False))}


def upright(x: float, text: str) -> Options:
    """A dotted line that marks a place on the horizontal axis."""
    place = {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}
    words = {"text": label(text), "textposition": "end", "textangle": 0, "xanchor": "left"}
    style = {"color": GREY, "dash": "dot", "width": 1}
    return place | {"line": style, "label": words | {"yanchor": "top", "font": {"size": 10}}}


def chart(
    title: str, traces: list[Options], x: Options, y: Options, height: int = 280, **layout: Any
) -> Chart:
    common = {
        "height": height,
        "margin": {"l": 56, "r": 12, "t": 8, "b": 44},
        "font": {"family": "system-ui, Helvetica, Arial, sans-serif", "size": 12, "color": INK},
        "showlegend": False,
        "hovermode": "closest",
        "uirevision": title,  # so that a zoom outlasts new data
    }
    layout = common | {"xaxis": x, "yaxis": y} | layout
    return Chart(title, as_json({"data": traces, "layout": layout}))
