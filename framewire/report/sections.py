"""What the report says about one stream."""

from collections import Counter
from itertools import islice, zip_longest
from typing import Any

from framewire.report import drawings
from framewire.report.figures import CELL, TROUBLES, Figures, backdated, is_number, saved
from framewire.report.logs import Record
from framewire.report.markup import Html, duration, moment, section, shown, table, tag, words
from framewire.report.totals import Totals, findings, losses, totals_of

MOST_TILES, MOST_CHARTS, MOST_ROWS = 12, 6, 80
# By the keys of a stage's `frames_by_method`.
TRUST = {
    "points": "Good. From points measured on the floor: as right as those are, and best between them.",
    "saved": "As good as the saved calibration, if the camera has not moved since it was made.",
    "walkers": "Fair. Estimated from the people in view, so distances are off by as much as their mean "
    "height differs from the one assumed, and more towards the camera. Measured points do better.",
    "sizes": "Rough. The floor was not found, so distances come from each person's size in the picture.",
    "scale": "Rough. One scale for the whole picture, which ignores perspective.",
}


def tiles(figures: list[tuple[str, Any]]) -> Html:
    cells = [tag("div", tag("b", value), tag("small", name)) for name, value in figures[:MOST_TILES]]
    return tag("div.tiles", cells)


def event_tiles(streams: list[Figures]) -> list[tuple[str, Any]]:
    counts: Counter[str] = sum((stream.counts() for stream in streams), Counter())
    return [(f"{words(type)} events", count) for type, count in counts.most_common() if type not in TROUBLES][
        :4
    ]


def describe(stream: Figures, pictures: int) -> list[Any]:
    timeline, summary = stream.timeline, stream.summary
    stills = timeline.clock == "frame" or any(scene["file"] for scene in stream.scenes)
    seconds = timeline.last - timeline.first or max([0, *(scene["time"] for scene in stream.scenes)])
    headline = [("images" if stills else "frames", summary["frames"])]
    headline += [("of footage", duration(seconds))] if seconds and not stills else []
    headline += event_tiles([stream])
    headline += [
        (words(*(key for key in path if not key.startswith("by_"))), value)
        for path, value in findings(summary).items()
    ]
    if stills and stream.step == 1:
        headline += [(str(label), count) for label, count in stream.columns["label"].most_common()]
    totals = totals_of(summary)
    rows = [(words(*path), value) for path, value in islice(totals.items(), MOST_ROWS)]
    return [
        tiles(headline),
        section("Counts over time", _charts(stream)),
        section("Some of the images", _gallery(stream.scenes, stream)) if stills else _scene(stream),
        section("Events", _events(stream, pictures)),
        section("Objects", _objects(stream)),
        section("Calibration", _calibration(stream, totals)),
        section("Outages and drops", _troubles(stream)),
        section("Totals", table([], rows), "The rest are in summary.json." * (len(totals) > MOST_ROWS)),
    ]


def _charts(stream: Figures) -> list[Any]:
    timeline, charts = stream.timeline, []
    each = f"{timeline.width} images" if timeline.clock == "frame" else duration(timeline.width)
    watched = dict.fromkeys(stream.weights, (0.0, 0.0))
    kinds = [(type, kind) for (_, type), kind in stream.kinds.items() if type not in TROUBLES]
    for type, kind in sorted(kinds, key=lambda item: -item[1].bars.total())[:MOST_CHARTS]:
        bars = watched | {at: (count, count) for at, count in kind.bars.items()}
        charts.append(
            drawings.chart(words(type), f"events per {each.replace('1 images', 'image')}", timeline, bars)
        )
    labels = [name for name in stream.series if isinstance(name, str)]
    labels.sort(key=lambda name: -sum(total for total, _ in stream.series[name].values()))
    fields = [name for name in stream.series if isinstance(name, tuple)]
    drawn = []
    for name in labels[:MOST_CHARTS] + fields[:MOST_CHARTS]:
        bars = {at: (total / stream.weights[at], peak) for at, (total, peak) in stream.series[name].items()}
        if (bars := watched | bars) not in drawn:  # a stage's own count may repeat a label's
            drawn.append(bars)
            title = f"{name} in view" if isinstance(name, str) else words(*name)
            charts.append(drawings.chart(title, "mean, and peak in pale", timeline, bars))
    note = "Grey marks a time with no frames. " * (len(watched) < timeline.bars)
    if stream.summary["frames"] > stream.recorded + stream.summary.get("lost", 0):
        note += "Some records are gone, so charts and event counts cover less than the totals do. "
    if stream.step > 1:
        note += f"Event counts are exact. Other figures come from at least one frame in {stream.step:,}."
    return [tag("div.pair", charts), tag("small", note)] if charts else []


def _scene(stream: Figures) -> Html | None:
    scene, figures = stream.scenes[0] if stream.scenes else None, []
    if scene:
        shapes = [mark for mark in scene["marks"] if mark["kind"] in ("line", "box")]
        marks = [drawings.outline(m["points"], m["colour"], m["text"], m["kind"] == "box") for m in shapes]
        texts = "; ".join(mark["text"] for mark in scene["marks"] if mark.get("text"))
        figures.append(drawings.picture(scene, f"The last picture kept. {texts}", marks))
    if stream.heat:
        extent = [max(*side, 1) * CELL for side in zip(*stream.heat, strict=True)]
        scene = scene or {"size": extent}
        caption = "Heat map of where objects stood: red is the most time, blue the least."
        figures.append(drawings.picture(scene, caption, drawings.heat(stream.heat, *scene["size"])))
    return section("The scene", tag("div.pair", figures) if figures else None)


def _when(event: Record, stream: Figures) -> str:
    clock = "wall_time" if "wall_time" in event else "frame" if stream.timeline.clock == "frame" else "time"
    return moment(clock, event[clock])


def _details(event: Record) -> str:
    return shown({key: value for key, value in event["data"].items() if not key.endswith("frame")})


def _gallery(snapshots: list[Record], stream: Figures) -> Html | None:
    figures = []
    for each in sorted(snapshots, key=lambda each: each["frame"]):
        event = each["event"] and backdated(each["event"])
        when = _when(event, stream) if event else moment("frame", each["frame"])
        caption = [tag("b", each["file"] or when), event and f" {_details(event)}"]
        boxes = [drawings.outline([b[:2], b[2:]], (255, 0, 255), box=True) for b in each["subjects"] if b]
        figures.append(drawings.picture(each, caption, boxes))
    return tag("div.grid", figures) if figures else None


def _events(stream: Figures, pictures: int) -> list[Any]:
    groups: dict[tuple[str, str], dict[str, Record]] = {key: {} for key in stream.kinds}
    for each in stream.thumbnails:
        event = each["event"]
        groups.setdefault((event["stage"], str(event["type"])), {})[event["id"]] = each
    in_turn = [id for ids in zip_longest(*map(reversed, groups.values())) for id in ids if id][:pictures]
    parts: list[Any] = []
    for (stage, type), thumbnails in groups.items():
        kind = stream.kinds.get((stage, type))
        if type in TROUBLES and kind:
            continue
        count = f": {kind.bars.total():,}" if kind else ""
        parts += [tag("h3", words(type), count, tag("small", f" from {stage}" * bool(stage)))]
        parts += [_gallery([each for id, each in thumbnails.items() if id in in_turn], stream)]
        if kind:
            by: dict[str, list[str]] = {}
            for (key, word), times in kind.words.most_common():
                by.setdefault(f"By {words(key)}", []).append(f"{word}: {times:,}")
            rows = [
                (_when(event, stream), _details(event)) for *_, event in sorted(kind.longest, reverse=True)
            ]
            parts += [
                table([], by.items()),
                table(["When", "The longest" if max(kind.longest)[0] else "The first"], rows),
            ]
    return parts


def _objects(stream: Figures) -> Html | None:
    rows = []
    for name, counts in islice(stream.columns.items(), MOST_ROWS):
        if counts and all(map(is_number, counts)):
            mean = sum(value * times for value, times in counts.items()) / counts.total()
            rows.append(
                (words(name), f"mean {shown(mean)}, from {shown(min(counts))} to {shown(max(counts))}")
            )
        elif counts:
            shares = [
                f"{shown(value)} {times / counts.total():.0%}" for value, times in counts.most_common(12)
            ]
            rows.append((words(name), ", ".join(shares)))
    return table(["Column", "Over all sightings"], rows)


def _calibration(stream: Figures, totals: Totals) -> list[Any]:
    used = {
        path[-1]: n
        for path, n in totals.items()
        if path[1:-1] == ("frames_by_method",) and is_number(n) and n
    }
    parts: list[Any] = [
        tag("p", tag("b", f"{name}, on {n / sum(used.values()):.0%} of frames. "), TRUST.get(name))
        for name, n in used.items()
    ]
    if calibration := saved(stream.folder / "calibration.json", 1):
        height, tilt = calibration["height_metres"], calibration["tilt_degrees"]
        parts.append(tag("p", f"The camera seems to be {height:.1f} m up, and to look {tilt:.0f}° down."))
        for scene in stream.scenes[:1]:
            grid = tag("g", drawings.floor_grid(calibration, *scene["size"]), opacity=0.55)
            check = "If the calibration is right, these squares lie flat on the floor and are one metre wide."
            return [tag("div.pair", tag("div", parts), drawings.picture(scene, check, grid))]
    return parts


def _troubles(stream: Figures) -> list[Any]:
    rows = [(_when(event, stream), event["type"], _details(event)) for event in stream.troubles]
    parts = [table([], losses(stream.summary).items()), table(["When", "The latest", "Details"], rows)]
    return parts if any(parts) else [tag("p", "None.")]
