"""Tests a stage with no processes. The runtime's own lanes make the calls, so their order is the real one."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from framewire.core.arrays import Array
from framewire.core.detections import Detections
from framewire.core.errors import InputError
from framewire.core.picture import Picture
from framewire.pipeline import system
from framewire.pipeline.control import Open
from framewire.pipeline.document import from_python
from framewire.pipeline.frame import Frame
from framewire.pipeline.graph import Graph, Node
from framewire.pipeline.lane import Lane
from framewire.pipeline.layout import Layout
from framewire.pipeline.mistakes import Mistakes
from framewire.pipeline.pool import Pool
from framewire.pipeline.source_lane import SourceLane
from framewire.pipeline.stage import Break, Source, Stage, Stream
from framewire.pipeline.stage_lane import StageLane
from framewire.pipeline.trial import try_stage
from framewire.pipeline.wire import Kind, Message
from framewire.pipeline.wiring import Entry

Given = Frame | Detections | Array | Break
BLANK = Picture(np.zeros((480, 640, 3), np.uint8))


@dataclass
class Result:
    stage: Stage
    frames: list[Frame] = field(default_factory=list)  # as the next stage would get them
    events: list[dict[str, Any]] = field(default_factory=list)  # those of `flush` too
    totals: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


class _Playback(Source):
    def play(self, frames: Iterable[Given], samples: Iterable[Given]) -> None:
        self._frames, self._samples = iter(frames), iter(samples)

    def read(self, frame: Frame) -> bool:
        given = next(self._samples if frame.survey else self._frames, None)
        if isinstance(given, Break):
            raise given
        if given is None:
            return False
        if not isinstance(given, Frame):
            given = Frame(objects=given) if isinstance(given, Detections) else Frame(picture=Picture(given))
        frame.time, frame.picture = given.time or frame.time, given.picture or BLANK
        for part in ("objects", "regions", "fields", "marks", "events"):
            setattr(frame, part, getattr(given, part))
        return True

    read_sample = read


def run_stage(
    stage: type[Stage],
    frames: Iterable[Given] = (),
    options: Mapping[str, Any] | None = None,
    *,
    samples: Iterable[Given] = (),
    **stream: Any,
) -> Result:
    """Run one stream through `stage`. Raises InputError for bad options, and whatever the stage raises.

    Each of `frames`, and of the survey's `samples`, is a Frame, its objects or its BGR image. `Break()` is an
    outage. `stream` sets attributes of `Stage.stream`, such as `rate`, `live` and `folder`.
    """
    name, mistakes, is_source = stage.__name__.lower(), Mistakes(), issubclass(stage, Source)
    node = Node(name, stage, () if is_source else ("given",), {}, 1)
    items = from_python(options or {}, "options", mistakes, by_key=True).value
    valid = try_stage(Entry(node, name, items, True), items, "", False, mistakes).options
    mistakes.raise_any()
    throwaway = node.instance(valid)
    valid |= throwaway.prepare()
    nodes = [node] if is_source else [Node("given", _Playback, (), {}, 1), node]
    stages = [each.instance(valid if each is node else {}) for each in nodes]
    result = Result(tested := stages[-1], notices=throwaway.notices)

    def send(lane: Lane, message: Message) -> None:
        message = Message.decode(message.encode())  # what cannot cross a socket fails here too
        if lane is not lanes[-1]:
            lanes[-1].receive(message)
            return
        result.events += message.events
        if message.kind == Kind.FRAME:
            frame = lane.unwrap(message).frame
            picture = frame.picture and replace(frame.picture, data=frame.picture.data.copy())
            result.frames.append(replace(frame, picture=picture, allocate=Frame.allocate))
        if message.kind == Kind.OPEN or not message.is_marker:
            lanes[0].receive(replace(message, kind=Kind.ACK, number=1))

    with ExitStack() as stack:
        folder = Path(stream.pop("folder", None) or stack.enter_context(TemporaryDirectory()))
        known = Stream(**{"name": "test", "opening_samples": stage.opening_samples, **stream}, folder=folder)
        for each in stages:
            each.stream = Stream() if each.stateless else replace(known)
        if isinstance(stages[0], _Playback):
            stages[0].play(frames, samples)
        order = Open(
            stream=0,
            name=known.name,
            folder=str(folder),
            live=known.live,
            run=known.run,
            memory=None,
            readers={},
            survey_path=[
                each.name for each in nodes if tested.surveys and not (known.live or stage.stateless)
            ],
            opening_samples=known.opening_samples,
            held=tested.holds,
            batches={each.name: each.batch for each in stages},
            streams=1,
        )
        layout = Layout(Graph(name, {each.name: each for each in nodes}, {}), [{}])
        memory = system.anonymous_file()
        # A pool's extents are one writer's, so each lane has its own view of the memory.
        pools = [stack.enter_context(closing(Pool(each, owner=each))) for each in (memory, os.dup(memory))]
        lanes = [
            (StageLane if each.inputs else SourceLane)(layout, each, instance, order, pool, send)
            for each, instance, pool in zip(nodes, stages, pools, strict=False)
        ]
        stack.callback(lanes[-1].close_stage)
        if stage.stateless:
            tested.setup()
            stack.callback(tested.close)
        while not lanes[-1].report.closed:
            for lane in lanes:
                while lane.runnable:
                    _turn(lane)
    if refusal := lanes[0].report.refusal:
        raise InputError(refusal)
    result.totals, result.notices = dict(lanes[-1].totals), result.notices + tested.notices
    return result


def _turn(lane: StageLane | SourceLane) -> None:
    if not (isinstance(lane, StageLane) and lane.can_batch):
        return lane.step()
    visits = [lane.take() for _ in range(lane.stage.batch) if lane.can_batch]
    lane.stage.process_batch([visit.frame for visit in visits])
    for visit in visits:
        lane.pass_on(visit)
    return None
