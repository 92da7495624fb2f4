"""The `erase` stage."""

from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import Field

from framewire.core.arrays import Array
from framewire.core.detections import Detections
from framewire.core.errors import InputError, did_you_mean
from framewire.core.picture import Picture
from framewire.engines.labels import ANIMALS, VEHICLES
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Stage
from framewire.stages.erase import cells, compose
from framewire.stages.erase.sightings import is_person
from framewire.stages.sinks.images import write_image

RIDDEN = ["bicycle", "motorcycle"]  # the upper half of such a box holds a rider, detected or not
PLATE = "plate.png"

Pixel = Annotated[float, Field(ge=-30_000, le=30_000)]
Area = tuple[Pixel, Pixel, Pixel, Pixel] | Annotated[list[tuple[Pixel, Pixel]], Field(min_length=3)]


class Erase(Stage):
    """Replaces all that is neither known background nor of a class to keep."""

    needs = ("picture", "background")
    provides = ("erased",)
    guards = ("erased",)

    style: compose.Style = "erase"  # what stands in for a person
    keep: list[str] = VEHICLES + ANIMALS  # the labels that stay in the picture
    keep_score: Annotated[float, Field(gt=0, le=1)] = 0.25  # the least score of something that stays
    areas: list[Area] = []  # always masked: [x1, y1, x2, y2] or [[x, y], ...], in pixels
    save_plate: bool = False  # write the last background as plate.png

    @property
    def writes(self) -> tuple[str, ...]:
        return (PLATE,) if self.save_plate else ()

    @property
    def surveys(self) -> bool:
        return False  # it only blanks the samples that a later stage would see

    def check(self) -> None:
        if is_person(np.array(self.keep, np.str_)).any():
            raise InputError("People cannot be kept. Take them out of `keep`.")
        for area, polygon in zip(self.areas, self._polygons(), strict=True):
            if not cv2.contourArea(cv2.convexHull(polygon)):
                raise InputError(f"The area {list(area)} covers nothing. A rectangle is [x1, y1, x2, y2].")

    def setup(self) -> None:
        self._plate: Picture | None = None
        self._areas: Array | None = None
        self._drawn_for = self.totals.get("areas_size")  # the size of picture that `areas` are measured in
        self._has_begun = self.stream.resumed
        self._keep = [label.lower() for label in self.keep]

    def survey(self, frame: Frame) -> None:
        frame.picture = compose.flat(frame.pixels, compose.AREA)

    def process(self, frame: Frame) -> None:
        if "keep" in self.given and "_classes" in frame.fields and not self._has_begun:
            self._check_keep([label.lower() for label in frame.fields["_classes"]])
        if "_background" not in frame.fields:
            raise InputError(
                "An earlier `erase` has used up the background. Give this one `from: background`."
            )
        known, picture = frame.fields.pop("_background"), frame.overwrite_picture()
        if known["plate"] is not None:
            self._plate = Picture(known["plate"], picture.colour)
        original = None if self.style == "erase" else cells.shrink(picture)
        if "mask" in known:
            assert self._plate is not None
            cells.paste(picture, self._plate, known["mask"])
            shapes = known["mask"]
        else:
            shapes = self._erase(picture, known)
        if original is not None and shapes.any():
            compose.stylise(picture, original, self.style, shapes)
        self._mask_areas(picture)
        self._has_begun = True

    def close(self) -> None:
        if self.save_plate and self._plate is None:
            self.notice(f"No {PLATE} was saved, because the background never became known.")
        elif self.save_plate and self._plate:
            self._mask_areas(self._plate)
            if self.stream.resumed:
                (self.stream.folder / PLATE).unlink(missing_ok=True)
            write_image(self.stream.folder / PLATE, self._plate.bgr())

    def _erase(self, picture: Picture, known: dict[str, Any]) -> Array:
        """Returns the shapes of what was taken out."""
        people: Array = known["people"]
        # After a restart of this stage the plate is a few frames in coming.
        if known["changed"] is None or self._plate is None:
            blur = compose.LIVE_BLUR if self.stream.live else compose.SCENE_BLUR
            picture.data[:] = compose.obscured(picture, people, blur).data
            return people
        things = Detections.from_columns(known["things"])
        is_kept = np.isin(np.char.lower(things.labels), self._keep) & (things.scores >= self.keep_score)
        changed = known["changed"]
        corners = cells.in_cells(things.boxes, picture, people.shape)
        is_ridden = np.isin(np.char.lower(things.labels), RIDDEN)
        corners[is_ridden, 1] = corners[is_ridden][:, 1::2].mean(1)
        kept = compose.kept_cells(corners[is_kept], changed)
        compose.erase(picture, self._plate, changed | known["unknown"] | known["faint"], people, kept)
        # Where the background is unknown there is no outline to find, so a box stands in for it.
        found = cells.box_mask(cells.in_cells(known["boxes"], picture, people.shape), people.shape)
        solid = (cells.erode(changed, 1) & people) | cells.erode(changed & ~kept, 2)  # the rest is noise
        moving = cells.grow(solid, 2) & changed
        shapes: Array = moving | (found & known["unknown"])
        return shapes

    def _check_keep(self, classes: list[str]) -> None:
        for label in self._keep:
            if label not in classes:
                hint = did_you_mean(label, classes)
                raise InputError(f"`keep` names '{label}', which the detector does not look for.{hint}")

    def _polygons(self) -> list[Array]:
        corners = (np.array(area, np.float32) for area in self.areas)
        return [c[[[0, 1], [2, 1], [2, 3], [0, 3]]] if c.ndim == 1 else c for c in corners]

    def _mask_areas(self, picture: Picture) -> None:
        """If the picture changes size, the areas are scaled with it."""
        if not self.areas:
            return
        size = picture.width, picture.height
        if self._areas is None or self._areas.shape != size[::-1]:
            self._drawn_for = self._drawn_for or size
            if self.stream.live:  # so that a restart does not take them to be of a later size
                self.totals["areas_size"] = list(self._drawn_for)
            polygons = [polygon * np.divide(size, self._drawn_for) for polygon in self._polygons()]
            for area, polygon in zip(self.areas, polygons, strict=True):
                if not (
                    compose.area_mask([polygon], picture).any() or (self._has_begun and self.stream.live)
                ):
                    raise InputError(f"The area {list(area)} lies outside the {size[0]}x{size[1]} picture.")
            self._areas = compose.area_mask(polygons, picture)
        cells.paste(picture, compose.flat(picture, compose.AREA), self._areas)
