import pytest

from framewire.stages.traffic.congestion import Congestion
from tests.stages.traffic.road import RATE, drive, events, play, started

CAR = (20, 40)


def lane(speeds, spacing=70):
    """Cars seen from above, at a speed in lengths a second for each frame."""
    tracks, gone = {}, 0
    for number, speed in enumerate(speeds, 1):
        gone += speed * CAR[1] / RATE
        for car in range(-3, int(gone // spacing) + 1):
            if 20 <= (y := 20 + gone - car * spacing) <= 220:
                tracks.setdefault(car, {}).update(drive((number, 150, y), size=CAR))
    return list(tracks.values())


def parked(frames, count=6):
    return [drive((1, 250, 25 + 42 * n), (frames, 251, 25 + 42 * n), size=CAR) for n in range(count)]


CASES = {
    "free": (lane([4] * 50), "light"),
    "slow": (lane([1] * 50), "medium"),
    "crawling": (lane([0.3] * 50), "heavy"),
    "stopped": (lane([0] * 50), "heavy"),
    "stopped, in a short clip": (lane([0] * 20), "heavy"),
    "empty": ([], "light"),
    "one parked car": (parked(50, 1), "light"),
    "parked beside a free road": (parked(50) + lane([4] * 50, spacing=400), "light"),
}


@pytest.mark.parametrize("case", CASES)
def test_five_seconds_give_a_level(tmp_path, case):
    tracks, level = CASES[case]
    stage = started(Congestion, tmp_path)
    frames = play([stage], tracks, range(1, max(map(max, tracks), default=50) + 1))
    assert Congestion.row(stage.totals) == {"level": level} and stage.totals["level"] == level
    assert [each["level"] for each in events(frames, "congestion")] == [level]


def test_a_jam_comes_and_goes_beside_parked_cars(tmp_path):
    speeds = [4] * 100 + [0] * 1500 + [4] * 150
    frames = play([started(Congestion, tmp_path)], lane(speeds) + parked(len(speeds)))
    assert [each["level"] for each in events(frames, "congestion")] == ["light", "heavy", "light"]


def test_a_speed_that_wavers_round_a_threshold_does_not_flicker(tmp_path):
    frames = play([started(Congestion, tmp_path)], lane(([1.5] * 80 + [1.9] * 80) * 4))
    assert len(events(frames, "congestion")) == 1


def test_an_ignored_car_park_is_no_jam(tmp_path):
    stage = started(Congestion, tmp_path, ignore={"cars": [[230, 0], [320, 0], [320, 260], [230, 260]]})
    play([stage], parked(50))
    assert stage.totals["level"] == "light"
