"""Keeps a stream's calibration: first made from samples, then refined from tracks, and dropped on a move."""

from dataclasses import astuple
from typing import Any

import numpy as np

from framewire.core.arrays import Array
from framewire.stages.measure.calibration import Calibration
from framewire.stages.measure.camera import Camera, View, feet_of, mapped
from framewire.stages.measure.evidence import Evidence
from framewire.stages.measure.fit import fit_camera

# The wait for the next fit is this share of the time since the camera came to rest, within these seconds.
REFIT_SHARE, SOONEST_REFIT, LATEST_REFIT = 0.5, 1.0, 60.0
LEAST_NEWS = 0.1  # the share of the evidence that must be new for another fit


class FloorFinder:
    def __init__(self, view: View, stature: float, given: Calibration | None):
        self.view, self.stature, self.given = view, stature, given
        self._origin: Array | None = None
        self.restart(0)
        self.floor: Calibration | None = given

    @property
    def uses_given(self) -> bool:
        return self.floor is not None and self.floor is self.given

    def state(self) -> dict[str, Any]:
        """With the evidence, or the first rough fit after a restart would replace a good one."""
        assert self.floor
        return {
            "setting": [*astuple(self.view), self.stature],
            "camera": astuple(self.floor.camera)[1:],
            "to_floor": self.floor.to_floor,
            "origin": [] if self._origin is None else self._origin,
            "evidence": self.evidence.table(),
        }

    def restore(self, state: dict[str, Array]) -> None:
        if state["setting"].tolist() == [*astuple(self.view), self.stature]:
            self.floor = Calibration(state["to_floor"], Camera(self.view, *state["camera"].tolist()))
            self._origin = state["origin"] if state["origin"].size else None
            self.evidence.restore(state["evidence"])
            self._fitted = self.evidence.added

    def restart(self, time: float) -> None:
        """The camera has left its place, so nothing seen before counts."""
        self.floor = None
        self.evidence = Evidence(self.view)
        self._origin = None
        self._rested, self._due, self._fitted = time, time + SOONEST_REFIT, 0

    def resize(self, view: View, time: float) -> None:
        """The stream goes on at another size. Its calibration does too, if the shape is the same."""
        floor, uses_given = self.floor, self.uses_given
        self.view, self.given = view, self.given.resized(view) if self.given else None
        self.restart(time)
        self.floor = self.given if uses_given else floor.resized(view) if floor else None

    def follow(self, boxes: Array, ids: Array, time: float) -> None:
        """Take a frame's people, and fit again when it is time."""
        if self.uses_given:
            return
        self.evidence.follow(boxes, ids, time)
        if time >= self._due:
            self.fit()
            # Failed fits slow down too, or an overhead camera would pay for one every second.
            share = REFIT_SHARE if self.floor else REFIT_SHARE / 5
            self._due = time + min(max(share * (time - self._rested), SOONEST_REFIT), LATEST_REFIT)

    def fit(self) -> None:
        if self.evidence.added - self._fitted <= LEAST_NEWS * len(self.evidence):
            return
        self._fitted = self.evidence.added
        sightings = self.evidence.sightings()
        camera = fit_camera(sightings, self.view, self.stature)
        if not camera:
            return
        feet = feet_of(sightings.boxes)
        if self.given and camera.agrees_with(self.given.camera, feet):
            self.floor = self.given
            return
        # An origin among the people, at the same pixel in every fit, keeps a refit from moving them all.
        if self._origin is None or np.isnan(mapped(camera.to_floor, self._origin[None])).any():
            self._origin = np.array([self.view.width / 2, np.median(feet[:, 1])])
        self.floor = Calibration.from_camera(camera, self._origin)
