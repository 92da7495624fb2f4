import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from framewire.core.picture import Picture
from framewire.stages.erase import cells

masks = arrays(bool, st.tuples(st.integers(1, 20), st.integers(1, 20)))


@given(masks)
def test_filling_uses_nothing_of_what_it_covers(known):
    view = np.random.default_rng(0).uniform(50, 200, (3, *known.shape)).astype(np.float32)
    filled = cells.fill(view, known)
    assert np.array_equal(filled, cells.fill(np.where(known, view, np.float32(0)), known))
    assert np.array_equal(filled[:, known], view[:, known])
    assert 49 < filled.min() <= filled.max() < 201


@given(masks, st.integers(1, 9), st.booleans())
def test_a_feathered_blend_leaves_nothing_of_a_masked_cell(mask, scale, is_yuv):
    height, width = np.multiply(mask.shape, 2 * scale)
    shape = (height * 3 // 2, width) if is_yuv else (height, width, 3)
    picture = Picture(np.full(shape, 255, np.uint8))
    cells.blend(picture, Picture(np.zeros(shape, np.uint8)), cells.feather(mask, 1))
    for plane, where in zip(cells.planes(picture), cells.plane_masks(mask, picture), strict=True):
        assert not plane[where > 0].any()


@pytest.mark.parametrize("shape", [(450, 200), (300, 20, 3), (6, 4)])
def test_blending_replaces_exactly_the_opaque_pixels(shape):
    chance = np.random.default_rng(0)
    for _ in range(100):
        before, source = (Picture(chance.integers(0, 256, shape, np.uint8)) for _ in range(2))
        opacity, target = np.zeros((before.height, before.width), np.uint8), Picture(before.data.copy())
        top, left = chance.integers(opacity.shape)
        opacity[top : top + chance.choice([1, 4, 200]), left : left + chance.choice([1, 2, 50])] = 255
        cells.blend(target, source, opacity)
        old, new, result = (cells.planes(each)[before.is_yuv].T for each in (before, source, target))
        assert np.array_equal(result, np.where(opacity.T, new, old))
