"""HTML in which all text is escaped, and values as a reader would write them."""

import time
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

LONGEST_TEXT = 400


class Html(str):
    """Made by `tag` alone."""


def tag(name: str, /, *children: Any, **attributes: Any) -> Html:
    """`name` may end in `.class`. Children may be nested in lists, and None is left out."""
    name, _, style = name.partition(".")
    given = attributes | ({"class": style} if style else {})
    head = "".join(f' {key.replace("_", "-")}="{escape(str(value))}"' for key, value in given.items())
    return Html(f"<{name}{head}>{_joined(children)}</{name}>")


def _joined(child: Any) -> str:
    if isinstance(child, list | tuple):
        return "".join(map(_joined, child))
    return "" if child is None else child if isinstance(child, Html) else escape(shown(child))


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Html | None:
    body = [
        tag("tr", [tag("td", cell if isinstance(cell, Html) else shown(cell)) for cell in row])
        for row in rows
    ]
    head = tag("thead", tag("tr", [tag("th", cell) for cell in header])) if header else None
    return tag("div.table", tag("table", head, body), tabindex=0) if body else None


def section(title: str, *parts: Any) -> Html | None:
    """None if it would be empty."""
    return tag("section", tag("h2", title), parts) if _joined(parts) else None


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{4 if abs(value) >= 100 else 3}g}"
    if isinstance(value, dict):
        value = ", ".join(f"{words(key)} {shown(item)}" for key, item in value.items() if item is not None)
    elif isinstance(value, list):
        value = ", ".join(map(shown, value[:LONGEST_TEXT]))
    text = "–" if value is None else str(value)
    return text[:LONGEST_TEXT] + "…" * (len(text) > LONGEST_TEXT)


def words(*names: str) -> str:
    return " · ".join(names).replace("_", " ")


def duration(seconds: float) -> str:
    for unit, size, part, small in ("d", 86400, "h", 3600), ("h", 3600, "min", 60), ("min", 60, "s", 1):
        if seconds >= size:
            whole, rest = divmod(round(seconds / small), size // small)
            return f"{whole} {unit}" + f" {rest} {part}" * bool(rest)
    return f"{round(seconds, 1):g} s"


def moment(clock: str, value: float) -> str:
    if clock == "wall_time":
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(value))
    if clock == "frame":
        return f"image {max(value, 1):.0f}"
    minutes, seconds = divmod(int(value), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}".removeprefix("0:")


STYLE = Html("""
body {font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 62rem;
  margin: auto; padding: 1rem; overflow-wrap: anywhere; print-color-adjust: exact}
h1 {margin: .5rem 0 0} h2, h3 {margin: 1.6rem 0 .6rem; break-after: avoid} h2 {font-size: 1.2rem}
h3 {font-size: 1rem} article {border-top: 3px solid #1c2430; margin-top: 2.5rem}
small, figcaption, th, .axis {color: #566173; font-size: .85rem} b {color: #1c2430}
.note {background: #fff4dc; border-left: 4px solid #d98e04; padding: .5rem .8rem; white-space: pre-wrap}
.tiles, .grid, .pair {display: grid; gap: .8rem; margin: .8rem 0; align-items: start;
  grid-template-columns: repeat(auto-fill, minmax(min(var(--least), 100%), 1fr))}
.tiles {--least: 9.5rem; align-items: stretch} .grid {--least: 13rem} .pair {--least: 21rem; gap: 1.2rem}
.tiles div {background: #eef2f7; border-radius: 6px; padding: .6rem .8rem}
.tiles b {display: block; font-size: 1.3rem}
figure {margin: 0} figure, tr, .tiles div {break-inside: avoid} svg {display: block; width: 100%}
.picture {max-height: 36rem; border-radius: 4px; overflow: hidden}
.picture polyline {fill: none; stroke-width: 2; vector-effect: non-scaling-stroke}
.chart {height: 6rem; fill: #2563b0; border-top: 1px dashed #b9c2cf; border-bottom: 1px solid #566173}
.peak {opacity: .25} .gap {fill: #e6e6e6} .axis {display: flex; justify-content: space-between; gap: 1rem}
.table {overflow-x: auto; margin: .5rem 0} table {border-collapse: collapse; width: 100%}
td, th {text-align: left; vertical-align: top; padding: .3rem .7rem .3rem 0; border-bottom: 1px solid #dde2e9;
  overflow-wrap: break-word; font-variant-numeric: tabular-nums; max-width: 30rem}
@media print {body {font-size: 11px; padding: 0} .table {overflow: visible} td, th {overflow-wrap: anywhere}}
""")
