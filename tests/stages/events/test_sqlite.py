import json
import sqlite3
from contextlib import closing

import pytest

from framewire.core.errors import InputError
from framewire.stages.events.sqlite import Sqlite
from tests.stages.events.rig import emit, opened, says, ticks, until
from tests.support import lines, run_graph


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        found = database.execute("SELECT * FROM events ORDER BY rowid")
        return [dict(row) | {"data": json.loads(row["data"])} for row in found]


def test_each_stream_gets_the_events_of_its_records_and_may_share_them(tmp_path):
    shared = {"type": "sqlite", "path": str(tmp_path / "new/all.db")}
    out = run_graph(
        tmp_path, {"ticks": ticks(clips=6, frames=5), "sqlite": None, "all": shared, "records": None}
    )
    for clip in (out / f"clip+{n}" for n in range(6)):
        found = rows(clip / "events.db")
        extra = {"run": found[0]["run"], "wall_time": None}
        assert found == [event | extra for event in lines(clip / "events.jsonl")]
        assert len(found) == 5
    assert not list(out.glob("*/*spool*"))
    assert len(rows(tmp_path / "new/all.db")) == 30


def test_readers_and_locks_hold_up_nothing_and_a_row_is_never_doubled(tmp_path, own):
    path = tmp_path / "all.db"
    stage, later = (own(opened(Sqlite, run, run, path=str(path))) for run in ("one", "two"))
    emit(stage, [1], text="é\udc80'")
    until(stage, lambda: stage.totals["sent"])
    reader, writer = (own(sqlite3.connect(path, isolation_level=None)) for _ in range(2))
    reader.execute("BEGIN")
    assert reader.execute("SELECT user_version, count(*) FROM events, pragma_user_version").fetchone() == (
        1,
        1,
    )
    writer.execute("BEGIN EXCLUSIVE")
    emit(stage, [2, 3, 3])
    emit(later, [4])
    says(stage, "database is locked")
    writer.execute("COMMIT")
    until(stage, lambda: not stage.totals["waiting"])
    assert [(row["run"], row["frame"]) for row in rows(path)] == [
        ("one", 1),
        ("one", 2),
        ("one", 3),
        ("two", 4),
    ]
    assert rows(path)[0]["data"] == {"text": "é\udc80'"}


@pytest.mark.parametrize(
    "script", ["CREATE TABLE events (x)", "PRAGMA application_id = 1719092598; PRAGMA user_version = 2", None]
)
def test_a_foreign_file_is_refused_unharmed(tmp_path, script):
    path = tmp_path / "theirs.db"
    if script:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    else:
        path.write_text("notes\n" * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match="is not a framewire event database"):
        opened(Sqlite, path=str(path))
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_waiting_events_are_private_and_kept_apart_from_the_cache(tmp_path):
    spool = Sqlite(path=str(tmp_path / "all.db")).spool_file
    assert spool.parent == tmp_path / "state/spool"
    assert spool.parent.stat().st_mode & 0o077 == 0
