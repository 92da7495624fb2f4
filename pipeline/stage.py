"""The stage contract: all that the author of a stage has to know about the runtime."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

from framewire.pipeline.frame import Frame, Totals, new_totals

# An option that is a name or a path. In a graph file, a path is looked for beside that file first.
Location = Annotated[str, "location"]
# Options that the live page lets users draw, by name, in source pixels.
Lines = Annotated[dict[str, list[tuple[float, float]]], "lines"]
Areas = Annotated[dict[str, list[tuple[float, float]]], "areas"]


class Break(Exception):
    """Raised by a source's `read` at an outage or a clock reset. The frame's events still travel."""


@dataclass
class Stream:
    """What a stage knows of its stream. The source fills in the last four, and a break may change them."""

    name: str = ""
    folder: Path = field(default_factory=Path)  # where this stream's output goes
    live: bool = False  # a camera, not a file
    opening_samples: int = 0  # the most that any stage asks for
    run: str = ""  # unique to this run
    resumed: bool = False  # an earlier instance of this stage had the stream, and its files are there
    memory: Path | None = None  # a folder for what is learnt about a camera, which outlasts the run
    rate: float = 25.0  # nominal frames a second
    length: int | None = None  # expected frames, if known
    aspect: float = 1.0  # a pixel's width over its height
    stills: bool = False  # independent images, with a break after each


class Stage:
    """A step of a graph. Annotated public class attributes are its options.

    The runtime makes an instance per stream and calls, in order: `setup`; `survey` for each sample and
    `surveyed`; `process` for each frame; `flush`; `close`.
    """

    needs: ClassVar[tuple[str, ...]] = ()  # what some stage upstream must provide
    provides: ClassVar[tuple[str, ...]] = ()
    # A stateless stage remembers nothing between frames, so it is shared by streams, gets frames in any
    # order and in batches, and is replicated by frame.
    stateless: ClassVar[bool] = False
    reads_only_examined: ClassVar[bool] = False  # so other frames' pixels need not cross to its machine
    # If not 0, the survey is this many samples, evenly spaced over the clip's opening.
    opening_samples: ClassVar[int] = 0
    # With this stage in a graph, a picture may be written only after a stage that provides these.
    guards: ClassVar[tuple[str, ...]] = ()

    def __init__(self, **options: Any):
        self.name = type(self).__name__.lower()
        self.given = frozenset(options)  # the options that the user set
        self.has_feedback = False  # whether the graph gives it `feedback`
        self.provided_later: frozenset[str] = frozenset()  # by the stages downstream
        self.stream = Stream()
        self.totals: Totals = new_totals()  # goes into the summary; a missing key reads as 0
        self.held: deque[Frame] = deque()  # up to `holds` earlier frames, oldest first, still editable
        self.notices: list[str] = []
        vars(self).update(options)

    # Called on a throwaway instance, before any process starts.

    def check(self) -> None:
        """Raise InputError if the options contradict each other. Touches no file and no network."""

    def prepare(self) -> dict[str, Any]:
        """Find or fetch what the stage needs, and return any options that this settles."""
        return {}

    @property
    def holds(self) -> int:
        """How many frames the runtime keeps back in `held`, so that the stage can look ahead."""
        return 0

    @property
    def releases(self) -> int:
        """How many frames leave `held` together. Later stages work faster on a few in a row."""
        return 1

    @property
    def batch(self) -> int:
        """The most frames that a stateless stage takes in one `process_batch`."""
        return 1

    @property
    def scales_with_cores(self) -> bool:
        """If not, as on a GPU, `replicas: auto` is one."""
        return True

    @property
    def surveys(self) -> bool:
        """Whether this stage needs sample frames before the run. The survey is left out if none does."""
        return type(self).survey is not Stage.survey

    @property
    def writes(self) -> tuple[str, ...]:
        """The files that the stage makes in its stream's folder, so that no two stages make the same one."""
        return ()

    @property
    def reads_pixels(self) -> bool:
        """If no stage on a machine does, only the picture's size is sent there."""
        declares = any("needs" in vars(base) for base in type(self).__mro__ if base is not Stage)
        return "picture" in self.needs or not declares

    @classmethod
    def row(cls, totals: dict[str, Any]) -> dict[str, Any]:
        """This stage's columns in `clips.csv`, from one stream's totals."""
        return {}

    @classmethod
    def headline(cls, totals: dict[str, Any]) -> dict[str, Any]:
        """Entries for the top level of the summary, from this stage's totals."""
        return {}

    # Called in the stage's own process.

    def setup(self) -> None:
        """Open files, load models and make state here. After a restart, `totals` are as they were."""

    def edited(self) -> None:
        """The options have new values. A stage without this method is closed and set up anew instead."""

    def survey(self, frame: Frame) -> None:
        """Sees each sample in place of `process`. Stateless stages upstream have processed it as usual."""

    def surveyed(self) -> None:
        """The last sample has been seen."""

    def process(self, frame: Frame) -> None:
        """Read the frame and add to it. The runtime passes it on."""

    def process_batch(self, frames: list[Frame]) -> None:
        """The frames may come from several streams; each carries the totals of its own."""
        for frame in frames:
            self.totals = frame.totals
            self.process(frame)

    def release(self, frame: Frame) -> None:
        """The last look at each frame as it leaves `held`, when `holds` later ones have been processed."""

    def feedback(self, frame: Frame) -> None:
        """With `feedback: {stage: k}`: an earlier frame as that stage left it, without its picture."""

    def awaits(self, frame: Frame) -> bool:
        """Asked after `process`: whether this frame comes back as feedback, and so counts towards k."""
        return True

    def flush(self, closing: Frame) -> None:
        """The stream ends, or breaks and goes on later. The frames in `held` are passed on next.

        `closing` has no picture and the last frame's number and time. Its events travel downstream.
        """

    def close(self) -> None:
        """Finish files. Also called when the run fails."""

    def notice(self, text: str) -> None:
        """Tell the user something in one line. The summary keeps it too."""
        self.notices.append(text)


class Source(Stage):
    """The first stage of a graph. It fills in blank frames, which the runtime has numbered."""

    provides: ClassVar[tuple[str, ...]] = ("picture",)

    @property
    def is_live(self) -> bool:
        """From the options alone. A live source keeps only its newest frame, and has no survey."""
        return False

    @property
    def ready(self) -> bool:
        """Whether `read` would return at once. While it is False, other streams get their turns."""
        return True

    @property
    def dropped(self) -> int:
        """How many frames a newer one replaced before they were read."""
        return 0

    def wake(self) -> None:
        """Call from any thread when `ready` has become True. The runtime puts its own function here."""

    def streams(self) -> dict[str, dict[str, Any]]:
        """The streams that these options stand for, such as a folder's clips: each one's name and overrides.

        Called before any process starts. With no entries, this is one stream named after the source.
        """
        return {}

    @property
    def title(self) -> str:
        """The stream's name, where the graph gives it none."""
        return "main"

    def read(self, frame: Frame) -> bool:
        """Set the frame's time and picture, or return False at the end. A live source may raise Break."""
        return False

    def read_sample(self, frame: Frame) -> bool:
        """Like `read`, for the survey's samples, which come first and are the same on every run."""
        return False
