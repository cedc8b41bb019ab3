"""A simulated source and replica, and what may be said of each row. It imports nothing of Recon's.

Time is in seconds from the first pass. A value of None is a row that is absent.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from itertools import count, cycle, pairwise

LIMIT = 6
WRITERS = "burst", "busy", "hot", "flip", "reload", "returns"
REPLICAS = "healthy", "dead", "lossy", "reordering", "wrong"


@dataclass
class Row:
    """One row's story. Each side is a list of changes: a time, and the value from then on."""

    writer: str
    replica: str
    source: list
    target: list

    def differs(self, time):
        return value_at(self.source, time) != value_at(self.target, time)

    def allowed(self):
        """The fates that are true to the story."""
        if self.replica == "healthy":
            return {"converged"}
        times = [time for time, _ in self.source + self.target if 0 < time <= LIMIT]
        moves = [(t, new) for (_, old), (t, new) in pairwise(self.target) if new != old]
        moves = [(time, value) for time, value in moves if 0 < time <= LIMIT]
        late = [time for time, _ in self.source if LIMIT / 2 - 0.5 < time <= LIMIT]
        caught_up = moves and any(not self.differs(t) for t in times if t >= moves[0][0])
        real = [value for time, value in moves if value in {v for t, v in self.source if t <= time}]
        keeps_up = late and len(real) > 1
        came_back = not any(map(self.differs, [LIMIT / 2, *(t for t in times if t > LIMIT / 2)]))
        has_left = any(not self.differs(a) and self.differs(b) for a, b in pairwise(sorted(times)))
        if caught_up or keeps_up or (came_back and not has_left):
            return {"converged", "unsettled", "broken"}
        return {"unsettled", "broken"} if late or not self.differs(LIMIT) else {"broken"}


def value_at(changes, time):
    return next(value for at, value in reversed(changes) if at <= time)


def random_row(chance, writer, replica):
    """A row that differs at the first pass, since its latest change has not arrived."""
    lag = chance.uniform(0.3, LIMIT / 4)
    values, gap, end = {
        "burst": (count(), (0.3, 0.7), chance.uniform(0, LIMIT / 2 - 0.6)),
        "busy": (count(), (0.3, 2), 2 * LIMIT),
        "hot": (count(), (0.02, 0.2), 2 * LIMIT),
        "flip": (cycle([0, 1]), (0.3, 1), 2 * LIMIT),
        "reload": (cycle(chance.sample([None, 1], 2)), (0.3, 1), 2 * LIMIT),
        "returns": (iter([None, 1, None]), (0.5, 1.5), 2 * LIMIT),
    }[writer]
    source, time = [(-LIMIT, next(values))], -chance.uniform(0, 0.25)
    for value in values:
        source.append((time, value))
        if (time := time + chance.uniform(*gap)) > end:
            break
    if source[2:] and source[2][0] <= 0:
        del source[2 : sum(time <= 0 for time, _ in source)]
    times, sent = [time + lag for time, _ in source[1:]], [value for _, value in source[1:]]
    if replica == "reordering":
        sent[-2:] = reversed(sent[-2:])
        sent = chance.choice([sent, chance.sample(sent, len(sent))])
    if replica == "wrong":
        sent = [None if value is None else -1 - value for value in sent]
    applied = list(zip(times, sent, strict=True))
    if replica == "lossy":
        applied = [change for change in applied[:-1] if chance.random() < 0.9]
    return Row(writer, replica, source, [source[0], *([] if replica == "dead" else applied)])


class World:
    """Two SQLite files that hold the rows as of a clock, which moves only when Recon sleeps."""

    def __init__(self, tables):
        """`tables` maps each table's name to its rows by id."""
        self._tables, self._now = tables, 0.0
        self._write()

    def monotonic(self):
        return self._now

    def sleep(self, seconds):
        self._now += seconds
        self._write()

    def _write(self):
        for side in ("source", "target"):
            with closing(sqlite3.connect(f"{side}.db")) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                for name, rows in self._tables.items():
                    columns = "id int PRIMARY KEY, v int, at timestamp"
                    database.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
                    database.execute(f"DELETE FROM {name}")
                    held = {n: value_at(getattr(row, side), self._now) for n, row in rows.items()}
                    database.executemany(
                        f"INSERT INTO {name} VALUES (?, ?, '2026-03-02 12:00:00')",
                        [(n, value) for n, value in held.items() if value is not None],
                    )
