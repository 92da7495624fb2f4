import json
from types import SimpleNamespace

import numpy as np
import zmq

from framewire import Detections, Frame
from framewire.web.preview import Preview, routing_id
from tests.support import wait_for


def test_what_is_in_view_does_not_blink_between_the_detectors_looks(tmp_path):
    with zmq.Context.instance().socket(zmq.ROUTER) as server:
        server.bind(address := f"inproc://{tmp_path.name}")
        stage = Preview.__new__(Preview)
        stage.address, stage.stream = address, SimpleNamespace(name="gate", aspect=1, folder="", live=True)
        stage.setup()
        looked, skipped = Frame(objects=Detections([[0, 0, 4, 8]], label="person")), Frame()
        skipped.image, skipped.regions = np.zeros((16, 16, 3), np.uint8), np.zeros((0, 4))
        stage.process(looked)

        def answered():
            server.send_multipart([routing_id("gate"), b"16"])
            stage.process(skipped)
            return server.poll(10)

        wait_for(answered)
        about = json.loads(server.recv_multipart()[1])["about"]
        stage.close()
    assert about["labels"] == {"person": 1} and about["regions"] == []
