"""Plotly figures, as the plain data that the page hands to plotly.js."""

import html
from typing import Any

from evodb.audit.answers import as_json
from evodb.report.style import GREY, INK

Chart = dict[str, Any]

_AXIS = {"gridcolor": "#edf0f4", "zeroline": False, "automargin": True, "ticklabelstandoff": 4}
_AXIS |= {"exponentformat": "e", "minexponent": 5, "minorloglabels": "complete"}


def label(*lines: str) -> str:
    """Text that Plotly shows as it is; it would otherwise obey tags and links."""
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def axis(title: str = "", **options: Any) -> Chart:
    ticks = 5 if options.get("type") == "log" else 7  # with more, 0.7, 0.8 and 0.9 collide
    return _AXIS | {"title": {"text": label(title), "standoff": 8}, "nticks": ticks, **options}


def scatter(name: str, x: Any, y: Any, mode: str = "lines", **options: Any) -> Chart:
    return {"type": "scatter", "name": label(name), "x": x, "y": y, "mode": mode, **options}


def bars(name: str, x: Any, y: Any, colour: str, **options: Any) -> Chart:
    named = {"type": "bar", "name": label(name), "marker": {"color": colour}}
    return named | {"x": x, "y": y, **options}


def hovers(texts: list[str]) -> Chart:
    """The options of a trace whose points each have their own `label`."""
    return {"hovertext": texts, "hoverinfo": "text"}


def upright(x: float, text: str) -> Chart:
    """A dotted line that marks a place on the horizontal axis."""
    place = {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}
    words = {"text": label(text), "textposition": "end", "textangle": 0, "xanchor": "left"}
    return place | {"line": {"color": GREY, "dash": "dot"}, "label": words | {"yanchor": "top"}}


def chart(traces: list[Chart], x: Chart, y: Chart, height: int = 300, **layout: Any) -> Chart:
    common = {
        "height": height,
        "margin": {"l": 56, "r": 12, "t": 30, "b": 44},
        "font": {"family": "system-ui, Helvetica, Arial, sans-serif", "size": 12, "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "font": {"color": INK}, "align": "left"},
    }
    return dict(as_json({"data": traces, "layout": common | {"xaxis": x, "yaxis": y} | layout}))
