"""A bounded queue of events, kept in SQLite so that it survives `kill -9` and several runs can share it."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from framewire.core.errors import InputError

BUSY_SECONDS = 0.1  # the longest wait for another program's lock


class Layout(NamedTuple):
    """A kind of database of ours."""

    title: str
    mark: bytes  # its `application_id`
    version: int  # its `user_version`
    table: str

    def open(self, path: Path | str) -> sqlite3.Connection:
        """Makes the table in an empty database. A foreign one raises InputError, and is left as it is."""
        database = sqlite3.connect(path, BUSY_SECONDS, check_same_thread=False)
        try:
            if self._is_empty(database, path):
                database.executescript(
                    f"BEGIN IMMEDIATE; PRAGMA application_id = {int.from_bytes(self.mark, 'big')};"
                    f"PRAGMA user_version = {self.version}; CREATE TABLE IF NOT EXISTS {self.table}; COMMIT"
                )
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        except BaseException:
            database.close()
            raise
        return database

    def check(self, path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        if path.exists():
            try:
                with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path, BUSY_SECONDS)) as file:
                    self._is_empty(file, path)  # one that is locked now is checked when it is opened
            except sqlite3.DatabaseError as error:
                raise InputError(f"{path} is not {self.title} ({error}). Move it, or name another.") from None

    def _is_empty(self, database: sqlite3.Connection, path: Path | str) -> bool:
        found = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if any(found) and found[:2] != (int.from_bytes(self.mark, "big"), self.version):
            raise InputError(
                f"{path} is not {self.title} of format {self.version}. Move it, or name another."
            )
        return not any(found)


# `reach` is a running sum of the payloads' sizes.
SPOOL = Layout(
    "an event spool", b"fwSp", 1, "waiting (place INTEGER PRIMARY KEY AUTOINCREMENT, reach, stream, payload)"
)


class Waiting(NamedTuple):
    place: int
    stream: bytes
    payload: bytes


class Spool:
    """Its methods can raise sqlite3.Error. One thread at a time may use it."""

    def __init__(self, path: Path | str, most_bytes: int):
        self._path, self._most_bytes = path, most_bytes
        self._gone = 0  # all up to this place have left, even if a full disk keeps them from being deleted
        self._passed = self._accepted = 0  # the places of the last event that was refused, and taken

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return SPOOL.open(self._path)

    def __len__(self) -> int:
        ends = "(SELECT max(place) FROM waiting) + 1 - (SELECT min(place) FROM waiting WHERE place > ?)"
        return self._database.execute(f"SELECT {ends}", [self._gone]).fetchone()[0] or 0

    def add(self, stream: bytes, payloads: list[bytes]) -> Counter[bytes]:
        """Returns how many events of each stream were dropped to make room, oldest first."""
        reach = "coalesce((SELECT reach FROM waiting ORDER BY place DESC LIMIT 1), 0)"
        with self._database as database:
            database.executemany(
                f"INSERT INTO waiting VALUES (NULL, {reach} + ?, ?, ?)",
                [(len(payload), stream, payload) for payload in payloads],
            )
            fits = f"SELECT place FROM waiting WHERE reach - length(payload) >= {reach} - ? ORDER BY place"
            oldest = database.execute(
                f"SELECT coalesce(({fits}), (SELECT max(place) FROM waiting))", [self._most_bytes]
            ).fetchone()[0]
            lost = "SELECT stream FROM waiting WHERE place > ? AND place < ?"
            dropped = Counter(name for (name,) in database.execute(lost, [self._gone, oldest]))
            database.execute("DELETE FROM waiting WHERE place < ?", [oldest])
        self._gone = max(self._gone, oldest - 1)
        return dropped

    def first(self) -> Waiting | None:
        rows = self._database.execute(
            "SELECT place, stream, payload FROM waiting WHERE place > ? ORDER BY place LIMIT 1",
            [max(self._gone, self._passed)],
        ).fetchall()
        return Waiting(*rows[0]) if rows else None

    def settle(self, event: Waiting, accepted: bool) -> bool:
        """Take the receiver's answer. Returns whether the event leaves the spool because of it.

        A refusal may be the fault of the address, not of the event. So the event is passed over until a
        later one is accepted, and is given up only if it is then refused again.
        """
        if accepted:
            self._passed, self._accepted = 0, max(self._accepted, event.place)
        elif event.place > self._accepted:
            self._passed = event.place
            return False
        was_here = event.place > self._gone
        try:
            with self._database as database:
                database.execute(
                    "DELETE FROM waiting WHERE place = ? OR place <= ?", [event.place, self._gone]
                )
        except sqlite3.Error:
            self._gone = max(self._gone, event.place)
        return was_here

    def close(self) -> None:
        if database := vars(self).pop("_database", None):
            database.close()
