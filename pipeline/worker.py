"""The loop of a stage's process: take in messages, give each stream a turn, report to the supervisor."""

import os
import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import zmq

from framewire.core.errors import FramewireError, InputError
from framewire.core.secrets import without_passwords
from framewire.pipeline.control import (
    Alive,
    Channel,
    Close,
    Drain,
    Edit,
    Failed,
    Open,
    Quit,
    Reset,
    Terminated,
)
from framewire.pipeline.graph import Options
from framewire.pipeline.lane import Lane, Visit
from framewire.pipeline.layout import Layout
from framewire.pipeline.pool import Pool
from framewire.pipeline.routing import Post, Router
from framewire.pipeline.source_lane import SourceLane
from framewire.pipeline.stage import Stage, Stream
from framewire.pipeline.stage_lane import StageLane
from framewire.pipeline.totals import as_json
from framewire.pipeline.wire import Kind, Message, pack

REPORT_EVERY = 0.25  # seconds, as are the rest
# How long a worker may be silent before it is taken to hang.
USUAL_PATIENCE, FIRST_FRAME_PATIENCE, SETUP_PATIENCE = 10.0, 30.0, 300.0
TIMES_THE_SLOWEST = 5


class Worker:
    def __init__(self, layout: Layout, index: int, prefix: str, control: Channel):
        self._layout, self._node, self._control = layout, layout.workers[index], control
        self._index, self._post = index, Post(layout, prefix, index)
        self._router: Router | None = None
        self._slowest: float | None = None  # seconds for a frame
        self._lanes: dict[int, Lane] = {}  # whose turn is next first
        self._shared: dict[bytes, Stage] = {}  # a stateless stage's instances, by their options
        self._unreported: set[int] = set()
        self._report_at = 0.0
        self._quitting = self._terminated = False
        self._poller = zmq.Poller()
        self._poller.register(self._post.inbox, zmq.POLLIN)
        self._bell, self._bell_push = os.pipe()  # a live source's threads ring it
        os.set_blocking(self._bell_push, False)
        self._poller.register(self._bell, zmq.POLLIN)
        self._poller.register(control.fileno(), zmq.POLLIN)

    def run(self) -> None:
        cv2.setNumThreads(0)  # the cores are already shared out between processes
        # The supervisor decides: a signal sent to the whole group must not cut the files short.
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_terminated", True))
        with self._reporting_faults():
            busy = False
            while not self._quitting:
                self._listen(wait=not busy)
                busy = not self._quitting and self._take_a_turn()
                self._report(time.monotonic() >= self._report_at)
        self._control.send(Alive(USUAL_PATIENCE))
        for close in [lane.close_stage for lane in self._lanes.values()] + [
            s.close for s in self._shared.values()
        ]:
            with self._reporting_faults():
                close()
        with self._reporting_faults():
            self._unreported = set(self._lanes)
            self._report(everything=True)

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except FramewireError as error:
            text = without_passwords(f"{self._node.name}: {error}")
            self._control.send(Failed(text, isinstance(error, InputError)))
        except (Exception, SystemExit):
            text = without_passwords(traceback.format_exc().rstrip())
            self._control.send(Failed(f"Stage '{self._node.name}' failed:\n{text}"))

    def _listen(self, wait: bool) -> None:
        ready = dict(self._poller.poll(int(REPORT_EVERY * 1000) if wait else 0))
        if self._terminated:
            self._terminated = False
            self._control.send(Terminated())
        if self._bell in ready:
            os.read(self._bell, 1 << 16)
        if self._control.fileno() in ready:
            self._obey()
        if self._post.inbox in ready:
            for message in self._post.received():
                self._receive(message)

    def _obey(self) -> None:
        for order in self._control.waiting():
            if isinstance(order, Open):
                self._open(order, Pool(self._control.descriptors.popleft(), self._index))
            elif isinstance(order, Quit):
                self._quitting = True
            elif isinstance(order, Reset | Edit | Drain | Close) and order.stream in self._lanes:
                self._unreported.add(order.stream)
                self._change(self._lanes[order.stream], order)

    def _change(self, lane: Lane, order: Reset | Edit | Drain | Close) -> None:
        if isinstance(order, Close):
            lane.close_stage()
            lane.report.closed = True
            for outlet in self._router.outlets if self._router else ():
                outlet.forget(order.stream)
            self._tell(lane)
        elif isinstance(lane, SourceLane):
            lane.draining |= isinstance(order, Drain)
            if isinstance(order, Reset):
                lane.reset(order)
        elif isinstance(order, Edit) and lane.stage.stateless:
            old, lane.stage = lane.stage, self._shared_stage(order.options)
            if all(each.stage is not old for each in self._lanes.values()):
                self._shared = {key: stage for key, stage in self._shared.items() if stage is not old}
                old.close()
        elif isinstance(order, Edit) and isinstance(lane, StageLane):
            lane.edit(order.options)

    def _open(self, order: Open, pool: Pool) -> None:
        node = self._node
        if node.stage.stateless:
            stage = self._shared_stage(order.options)
        else:
            stage = node.instance(order.options)
            stage.stream = Stream(
                order.name, Path(order.folder), order.live, order.opening_samples, order.run
            )
            stage.stream.resumed = order.earlier is not None
            stage.stream.memory = Path(order.memory) if order.memory else None
        self._router = self._router or Router(self._post, self._layout, self._index, order.batches)
        if not node.inputs:
            vars(stage)["wake"] = self._ring
        lane = StageLane if node.inputs else SourceLane
        self._lanes[order.stream] = lane(self._layout, node, stage, order, pool, self._send)

    def _shared_stage(self, options: Options) -> Stage:
        if (key := pack(options)) not in self._shared:
            self._control.send(Alive(SETUP_PATIENCE))
            stage = self._node.instance(options)
            stage.setup()
            self._shared[key] = stage
        return self._shared[key]

    def _ring(self) -> None:
        with suppress(BlockingIOError):  # then it is ringing already
            os.write(self._bell_push, b"!")

    def _receive(self, message: Message) -> None:
        if message.kind == Kind.ROOM:
            for outlet in self._router.outlets if self._router else ():
                outlet.has_room(message)
            return
        if message.stream not in self._lanes:
            self._obey()  # a source hears of a stream last, so if this one is new, its order is waiting
        if lane := self._lanes.get(message.stream):  # else it is feedback for a stream that has ended
            lane.receive(message)
            self._unreported.add(message.stream)

    def _take_a_turn(self) -> bool:
        lane = next((lane for lane in self._lanes.values() if lane.runnable), None)
        if lane is None:
            return False
        is_frame = not lane.sets_up_or_closes
        if not is_frame or self._slowest is None:
            self._control.send(Alive(FIRST_FRAME_PATIENCE if is_frame else SETUP_PATIENCE))
        started, began = time.process_time(), time.monotonic()
        if isinstance(lane, StageLane) and lane.can_batch:
            lanes: list[Lane] = [*self._process_batch(lane.stage)]
        else:
            self._step(lane)
            lanes = [lane]
        busy = time.monotonic() - began
        if is_frame and lane.report.frames:
            self._slowest = max(self._slowest or 0, busy)
        else:
            self._report_at = 0.0  # which ends the longer patience
        seconds = (time.process_time() - started) / len(lanes)
        for lane in lanes:
            lane.report.seconds += seconds
            lane.report.busy += busy / len(lanes)
            self._unreported.add(lane.order.stream)
            self._lanes[lane.order.stream] = self._lanes.pop(lane.order.stream)
        return True

    def _step(self, lane: Lane) -> None:
        try:
            lane.step()
        except InputError as error:
            if lane.report.frames > 1 or not (lane.order.live or lane.order.streams > 1):
                raise
            # Options that do not suit one stream's picture are no reason to stop the others.
            lane.report.refusal, lane.report.closed = without_passwords(f"{self._node.name}: {error}"), True
            lane.close_stage()

    def _process_batch(self, stage: Stage) -> list[StageLane]:
        """A batch is whatever has arrived, a frame from each stream in turn. It never waits to fill."""
        batch: list[tuple[StageLane, Visit]] = []
        lanes = [lane for lane in self._lanes.values() if isinstance(lane, StageLane) and lane.stage is stage]
        while (room := stage.batch - len(batch)) and (lanes := [lane for lane in lanes if lane.can_batch]):
            batch += [(lane, lane.take()) for lane in lanes[:room]]
        stage.process_batch([visit.frame for _, visit in batch])
        for lane, visit in batch:
            lane.pass_on(visit)
        return [lane for lane, _ in batch]

    def _send(self, lane: Lane, message: Message) -> None:
        assert self._router
        # What a restart needs must reach the supervisor before anything that follows from it is written.
        is_open_camera = lane.order.live and not lane.report.closed
        if is_open_camera and (not self._node.inputs or as_json(lane.totals) != lane.report.totals):
            self._tell(lane, is_copied=True)
            if self._layout.peers:  # and the other machines, in case this whole one dies
                copy = Message(
                    Kind.REPORT,
                    message.stream,
                    sender=self._index,
                    fields=vars(lane.report) | {"notices": []},
                )
                self._post.send(self._layout.bridge, copy.encode())
        self._router.pass_on(message)

    def _report(self, everything: bool) -> None:
        """Notices and closed streams are reported at once, and figures a few times a second."""
        if everything:
            self._report_at = time.monotonic() + REPORT_EVERY
            self._control.send(Alive(max(USUAL_PATIENCE, TIMES_THE_SLOWEST * (self._slowest or 0))))
            for stream, lane in self._lanes.items():
                if isinstance(lane, SourceLane) and lane.order.live:  # a camera drops frames while it waits
                    self._unreported.add(stream)
        for lane in [self._lanes[stream] for stream in self._unreported]:
            if everything or lane.report.closed or lane.stage.notices:
                self._tell(lane)

    def _tell(self, lane: Lane, is_copied: bool = False) -> None:
        report, stream = lane.report, lane.order.stream
        if isinstance(lane, SourceLane):
            lane.count_drops()
        report.totals, report.is_copied = as_json(lane.totals), is_copied
        report.notices, lane.stage.notices = lane.stage.notices, []
        self._control.send(report)
        self._unreported.discard(stream)
        if report.closed:
            self._lanes.pop(stream).pool.close()
