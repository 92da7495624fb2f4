import numpy as np
import pytest

from framewire.stages.appearance.embedders import open_embedder
from tests.stages.appearance.things import ramps

# The start of Transformers 5.27's pooler_output for this picture, at length 1.
TRANSFORMERS = [0.01775, 0.03443, -0.01369, -0.05882, 0.00088, -0.01788, 0.00512, 0.02896]


def test_it_gives_what_transformers_gives(fetch):
    fetch("dinov2-small")
    embedder = open_embedder("dinov2-small")
    [vector] = embedder.describe([ramps()])
    assert (embedder.name, vector.shape, vector.dtype) == ("dinov2-small", (384,), np.float32)
    assert vector[:8] == pytest.approx(TRANSFORMERS, abs=1e-4)
