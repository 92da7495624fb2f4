import json
from pathlib import Path
from types import SimpleNamespace

from framewire.cli import display
from framewire.cli.display import Display
from framewire.report import write_report

TOTALS = {
    "capture": {"outages": 0, "outage_seconds": 0.1, "state": "live"},
    "infer": {"engine": "openvino", "pixels": 9, "frames_examined": 3},
    "track": {"tracks": 12},
    "embed": {"embedder": "descriptor", "tracks": 11},
    "sketch": {"tracks": 11},
    "count": {"main": {"forward": 7, "backward": 0, "by_label": {"Bus": 3, "Van": 4}, "points": [[0, 1]]}},
    "mine": {"frames_with_a_dog": 2, "_private": 1},
    "video": {"segments": 1, "unrecorded_frames": 5},
    "mqtt": {"events": 7, "sent": 7, "refused": 0, "waiting": 0},
}
STAGES = {
    name: {"replicas": 1, "frames": 9, "ms_per_frame": 1, "restarts": int(name == "track")} for name in TOTALS
}
RUN = {"format": 1, "graph": "road", "status": "done", "frames": 9, "dropped": 0, "is_live": False}
RUN |= {"examined": None, "timings": {"seconds": 1, "fps": 9, "stages": STAGES}}


def test_the_totals_at_the_end_are_results_and_not_bookkeeping(capsys):
    Display().conclude(SimpleNamespace(summary=RUN | TOTALS, error=None, folder=Path("out")))
    assert capsys.readouterr().out.split("\n\n")[-1].splitlines() == [
        "track: tracks 12",
        "count.main: forward 7, backward 0",
        "count.main.by_label: Bus 3, Van 4",
        "mine: frames_with_a_dog 2",
        "video: unrecorded_frames 5",
        "mqtt: sent 7",
        "Output: out",
    ]


def test_the_reports_row_for_a_clip_has_every_type_and_a_restart_counts_once(tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps(RUN | {"streams": dict.fromkeys("ab", RUN | TOTALS)}))
    page = write_report(tmp_path).read_text()
    assert page.count("<td>Bus 3, Van 4</td>") == 2 and "<b>1</b><small>restarts" in page


def test_a_days_log_has_few_lines_of_progress(capsys, monkeypatch):
    monkeypatch.setattr(display, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    shown = Display()
    for second in range(1, 86400):
        clock.monotonic = second.__float__
        shown.progress(second * 10, None)
    logged = capsys.readouterr().err.splitlines()
    assert logged[1] == "60 frames, 10.0 fps" and len(logged) < 250
