"""The background of one camera position: which cells are known, and what it takes to become so."""

import cv2
import numpy as np

from framewire.core.arrays import Array
from framewire.core.picture import Picture
from framewire.stages.erase import cells
from framewire.stages.erase.cells import LUMA
from framewire.stages.erase.light import change_of_light, tolerance
from framewire.stages.erase.standing import CORE

# Seconds.
QUICK = 1.0  # of stillness before a cell is first learnt, or a ghost is put right
AVERAGING = 5.0  # over which a known cell follows the picture
# Looks by the detector that must find nobody, since the cell last changed.
LOOKS_FOR_GHOST, LOOKS_FOR_UNKNOWN, LOOKS_FOR_NEW = 1, 2, 3
STIR = 1.5  # tolerances by which a still cell may vary
NOISE = 2.5  # tolerances within which a lone cell is averaged in
MARGIN = 3  # cells round anything restless, in which nothing is learnt
USABLE = 0.5  # share of the cells free of people that must be known
PRESENT = 0.15  # share of a person's box that differs from a plate without them, at least
EDGE = 40  # Sobel's response


class Plate:
    def __init__(self, time: float, picture: Picture, view: Array):
        shape = view.shape[1:]
        self.pixels = Picture(np.zeros(picture.data.shape, np.float32), picture.colour)
        self.view, self.known = view.copy(), np.zeros(shape, bool)
        self.is_usable = False
        self.is_fresh = True  # whether `picture` would differ from the last one
        self._doubted, self._doubted_until = np.zeros(shape, bool), -np.inf
        self._start_watching(time, view)

    def _start_watching(self, time: float, view: Array) -> None:
        shape, self._learnt = view.shape[1:], time
        self._anchor = _smoothed(view)  # each cell as it was when it last changed
        self._earlier = self.view.copy()  # the plate when covered cells last caught up with the light
        self._usual = view.copy()  # its running average while nobody is there
        self._still, self._empty = _Spell(time, shape), _Spell(time, shape)

    def state(self) -> dict[str, Array]:
        """What stands where the plate is unknown is left out, as it may be a person."""
        pixels, known = Picture(cells.to_bytes(self.pixels.data)), self.known | self._doubted
        cells.paste(pixels, Picture(np.full_like(pixels.data, 128)), ~known)
        return {"pixels": pixels.data, "known": known}

    @classmethod
    def restored(cls, state: dict[str, Array]) -> "Plate":
        picture, known = Picture(state["pixels"]), state["known"]
        plate = cls(0.0, picture, cells.fill(cells.shrink(picture), known))
        plate.pixels.data[:], plate.known, plate.is_usable = picture.data, known, True
        return plate

    def resume(self, time: float, picture: Picture, view: Array, people: Array, doubt: float) -> None:
        """After a time unseen, a difference may be a person in the picture, or one in the plate.

        So neither is shown: the place is unknown until it matches again, or for `doubt` seconds.
        """
        self.pixels = Picture(self.pixels.data, picture.colour)
        error = self.compare(view, people)
        differs = (cells.grow(cells.erode(error > 1, 1), 1) | (error > NOISE)) & self.known
        self._doubted |= cells.grow(differs, MARGIN) & self.known
        self._doubted_until = max(self._doubted_until, time + doubt)
        self.known &= ~self._doubted
        self.is_fresh = True
        self._start_watching(time, view)

    def compare(self, view: Array, people: Array) -> Array:
        """Bring the plate to the view's light. Returns each cell's difference, in tolerances."""
        if light := change_of_light(self.view, view, self.known & ~people):
            light.apply(self.pixels)
            for each in (self.view, self._anchor, self._earlier, self._usual):
                each[:] = light.on_view(each)
            self.is_fresh = True
        result: Array = cells.difference(view, np.clip(self.view, 0, 255)) / tolerance(self.view)
        return result

    def fits(self, view: Array, people: Array) -> bool:
        """Whether the camera points as it did: most of the plate's edges are where they were."""
        edges = (_edges(self.view) > EDGE) & cells.erode(self.known, 1) & ~people
        light = change_of_light(self.view, view, self.known & ~people)
        error = cells.difference(view, light.on_view(self.view) if light else self.view)
        return bool(edges.sum() > 100 and np.mean(error[edges] < tolerance(view)) > 0.75)

    def evict(self, people: Array, changed: Array) -> None:
        """A person who looks just like the plate is in the plate, so those places are forgotten."""
        cores = cells.windows(cells.scaled(people, CORE), changed.shape)
        for core, whole in zip(cores, cells.windows(cells.scaled(people, 1.3), changed.shape), strict=True):
            known = self.known[core]
            if known.any() and changed[core][known].mean() < PRESENT:
                self.known[whole], self.is_fresh = False, True

    def watch(self, time: float, view: Array, people: Array, examined: Array) -> None:
        """For every frame: how long each cell has been still and empty, and how often that was checked."""
        smooth = _smoothed(view)  # or in a noisy picture nothing would ever keep still
        stirs = cells.difference(smooth, self._anchor) > STIR * tolerance(view)
        np.copyto(self._anchor, smooth, where=stirs)
        if self._doubted.any():
            differs = cells.erode(cells.difference(view, self.view) > tolerance(self.view), 1)
            self._doubted &= cells.grow(differs, MARGIN + 1) & (time < self._doubted_until)
            people = people | self._doubted
        self._still.update(time, stirs | people, examined)
        self._empty.update(time, people, examined)

    def learn(
        self, time: float, picture: Picture, view: Array, error: Array, people: Array, settle: float
    ) -> None:
        rate, self._learnt = min((time - self._learnt) / AVERAGING, 1), time
        self._usual += (view - self._usual) * (~people * np.float32(min(3 * rate, 1)))
        solid = cells.grow(cells.erode(error > 1, 1), 1)
        changed = solid | (error > NOISE)
        busy = changed | people | cells.grow(solid, MARGIN)
        self._take(picture, view, self.known & ~busy, rate)
        self._catch_up(busy)

        changed &= self.known
        first = cells.erode(self._still.has_lasted(time, QUICK, LOOKS_FOR_UNKNOWN), 1) & ~self.known
        arrived = cells.erode(self._still.has_lasted(time, settle, LOOKS_FOR_NEW), MARGIN)
        calm = cells.erode(self._still.has_lasted(time, min(QUICK, settle), LOOKS_FOR_GHOST), 1)
        taken = first | (busy & self.known & arrived) | self._mistakes(view, changed, calm)
        self._take(picture, view, taken, 1)
        np.copyto(self._earlier, view, where=taken)
        # Leaves and water never keep still. Their average is as much of a background as they have.
        restless = self._empty.has_lasted(time, settle, LOOKS_FOR_NEW) & ~self.known & ~taken
        if restless.any():
            self._take(cells.enlarge(self._usual, picture), self._usual, restless, 1)
        self.mark_known(taken | restless, people)

    def mark_known(self, mask: Array, people: Array) -> None:
        self.known |= mask
        self.is_usable |= bool((self.known & ~people).sum() > USABLE * (~people).sum())
        self.is_fresh = True

    def picture(self) -> Picture:
        """In bytes, with what has never been seen filled in from around it."""
        picture = Picture(cells.to_bytes(self.pixels.data), self.pixels.colour)
        if not self.known.all():
            cells.paste(picture, cells.enlarge(cells.fill(self.view, self.known), picture), ~self.known)
        self.is_fresh = False
        return picture

    def _take(self, picture: Picture, view: Array, mask: Array, rate: float) -> None:
        if mask.any():
            self.view += (view - self.view) * (mask * np.float32(rate))
            parts = cells.planes(picture), cells.planes(self.pixels), cells.plane_masks(mask, picture)
            for new, old, where in zip(*parts, strict=True):
                cv2.accumulateWeighted(new, old, rate, where)

    def _catch_up(self, covered: Array) -> None:
        """What someone stands in front of must follow a slow change of light too, or its outline shows."""
        if light := change_of_light(self._earlier, self.view, self.known & ~covered):
            followed = cells.difference(self.view, light.on_view(self._earlier))
            behind = covered & (cells.difference(self.view, self._earlier) < followed)
            relit = Picture(self.pixels.data.copy())
            light.apply(relit)
            self._take(relit, light.on_view(self.view), behind, 1)
            self._earlier = self.view.copy()

    def _mistakes(self, view: Array, changed: Array, calm: Array) -> Array:
        """Still patches of change that are no newcomer: the ghost of what has left, or a pool of light."""
        if (changed & calm).sum() < 20:
            return np.zeros_like(calm)
        patches = cells.grow(changed, 1)
        count, labels = cv2.connectedComponents(patches.view(np.uint8))
        rim, inside = patches & ~cells.erode(patches, 2), cells.erode(changed, 2)

        def total(values: Array, where: Array) -> Array:
            return np.bincount(labels[where], values[where], count)

        # A ghost's outline is in the plate, and a newcomer's in the picture.
        is_ghost = total(_edges(view), rim) < 0.6 * total(_edges(self.view), rim)
        new, old = (luma - cv2.blur(luma, (5, 5)) for luma in (view[LUMA], self.view[LUMA]))
        energy = np.sqrt(total(new * new, inside) * total(old * old, inside))
        is_relit = total(new * old, inside) > 0.85 * energy + 100
        is_calm = total(calm, patches) > 0.7 * total(patches, patches)
        result: Array = cells.grow(((is_ghost | is_relit) & is_calm)[labels] & patches, 1) & calm
        return result


class _Spell:
    """For each cell, since when something has not happened, and how many looks it has had since."""

    def __init__(self, time: float, shape: tuple[int, ...]):
        self._since, self._looks = np.full(shape, time), np.zeros(shape, np.uint8)

    def update(self, time: float, happens: Array, examined: Array) -> None:
        np.copyto(self._since, time, where=happens)
        self._looks += examined & (self._looks < 255)
        self._looks *= ~happens

    def has_lasted(self, time: float, seconds: float, looks: int) -> Array:
        result: Array = (self._since <= time - seconds) & (self._looks >= looks)
        return result


def _smoothed(view: Array) -> Array:
    return np.array([cv2.blur(channel, (3, 3)) for channel in view])


def _edges(view: Array) -> Array:
    luma = view[LUMA]
    return np.asarray(cv2.magnitude(cv2.Sobel(luma, -1, 1, 0), cv2.Sobel(luma, -1, 0, 1)))
