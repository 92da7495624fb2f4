import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from framewire.stages.measure.camera import Camera, View, mapped
from framewire.stages.measure.grid import grid_lines


@given(st.floats(0.1, 1.5), st.floats(-0.2, 0.2), st.floats(2, 15))
def test_each_line_lies_on_a_whole_metre_below_the_horizon(tilt, roll, height):
    to_floor = Camera(View(1280, 720), 0.8, tilt, roll, height).to_floor
    ends = mapped(to_floor, np.array(grid_lines(to_floor, (1280, 720))).reshape(-1, 2))
    assert len(ends) > 10
    assert np.allclose(ends, ends.round(), atol=0.05)
    assert ((ends[::2].round() == ends[1::2].round()).sum(axis=1) == 1).all()
