"""Chooses which repairs can be made, and orders them so that none breaks a key of the target.

Tables go in foreign-key order: deletes from the children up, and then the rest from the parents
down. Within that, a row waits for the rows that it depends on. A repair that cannot be made takes
with it every repair that depends on it, earlier or later. The graph is kept in a temporary SQLite
file, so that memory does not grow with the breaks.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import NamedTuple

from recon_assets.repair.side_effects import WriteEvent
from recon_assets.repair.table import CountQuery


class Role(IntEnum):
    """What a statement does with a unique value. Each role must wait for the previous role."""

    DROPS = 0  # a reference to it
    VACATES = 1
    TAKES = 2
    REFERS = 3


class Link(NamedTuple):
    """A statement's role for one value.

    `question` counts the target's rows that block the statement, which the script must move first.
    For REFERS it counts the rows that have the value, and the script must add one if none stays.
    """

    role: Role
    value: bytes
    is_deferred: bool = False  # True if the previous role need only be done by the commit
    question: CountQuery | None = None
    obstacle: str | None = None  # the reason to give if the script leaves it blocked
    only_if: CountQuery | None = None  # the link is void if this counts no row


class Step(NamedTuple):
    sql: str | None  # None if the change cannot be made in one step
    links: Sequence[Link]


class Detour(NamedTuple):
    """A change in two steps, for rows in a cycle."""

    first: Step
    second: Step
    check: str  # the condition that the row was not left halfway


@dataclass(frozen=True)
class Repair:
    """The statement for one break, or the reason why there is none.

    A surplus row may be the damaged form of a missing row. The two then share a pool: the DELETE
    `relies_on` it, and is made only if every repair that `supplies` it is made too.
    """

    table: str
    event: WriteEvent
    step: Step
    obstacle: str | None = None
    detour: Detour | None = None
    # Each pool maps to an obstacle or None. The obstacle applies if any repair supplies the pool.
    relies_on: Mapping[bytes, str | None] = field(default_factory=dict)
    supplies: Sequence[bytes] = ()
    check: str | None = None  # that the statement took effect; tested if a DELETE relies on it


_WAITS = "it depends on a row that cannot be mended, or on a cycle through NOT NULL columns"
_UNPAIRED = "it may be the damaged form of a row that cannot be mended"
_SPLIT = "it would take several transactions, and one might fail"
_SCHEMA = """
    CREATE TABLE repairs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, own, event, title, obstacle, done, not_between);
    -- Part 0 is the direct step, and 1 and 2 are the detour. A step that is in use has a rank.
    CREATE TABLE steps (
        id INTEGER PRIMARY KEY AUTOINCREMENT, repair INTEGER, part, sql, rank, waits, phase, place);
    CREATE INDEX ready ON steps (rank) WHERE waits = 0;
    CREATE INDEX of_repair ON steps (repair);
    CREATE TABLE links (
        value, role INTEGER, step INTEGER, deferred, rows, obstacle, PRIMARY KEY (value, role, step)
    ) WITHOUT ROWID;
    CREATE TABLE pools (
        pool, supplies INTEGER, repair INTEGER, obstacle, PRIMARY KEY (pool, supplies, repair)
    ) WITHOUT ROWID;
    CREATE INDEX in_pool ON pools (repair);
    CREATE TABLE edges (
        earlier INTEGER, later INTEGER, deferred, after_drop, PRIMARY KEY (earlier, later, deferred)
    ) WITHOUT ROWID;
    CREATE INDEX waiting ON edges (later);
"""
_FORGET_REMOVED = """
    DELETE FROM steps WHERE repair NOT IN (SELECT id FROM repairs);
    DELETE FROM pools WHERE repair NOT IN (SELECT id FROM repairs);
    DELETE FROM links WHERE step NOT IN (SELECT id FROM steps);
"""
_STEPS_IN_ROLE = """(
    SELECT count(*) FROM links x CROSS JOIN steps ON id = x.step AND part = 0
    WHERE x.value = link.value AND x.role = {role} AND {others})"""
_MOVED_FIRST = _STEPS_IN_ROLE.format(
    role="link.role - 1", others=f"(x.step != link.step OR x.role != {Role.DROPS})"
)
_TAKEN, _VACATED = (_STEPS_IN_ROLE.format(role=x, others=1) for x in (Role.TAKES, Role.VACATES))
# A deferred key lets its children stay if another row takes the value.
_BLOCKED_BY_ROWS = f"""
    SELECT repair, obstacle FROM links link CROSS JOIN steps own ON own.id = step
    WHERE rows NOT NULL AND CASE
        WHEN role = {Role.REFERS} THEN rows + {_TAKEN} <= {_VACATED}
        WHEN role = {Role.VACATES} AND deferred AND {_TAKEN} THEN false
        ELSE rows > {_MOVED_FIRST} END
"""
_BLOCKED_BY_PAIRING = """
    SELECT repair, obstacle FROM pools a WHERE obstacle NOT NULL
    AND EXISTS (SELECT 1 FROM pools b WHERE b.pool = a.pool AND b.supplies = 1)
"""
# A new child waits even under a deferrable key, if it would make its parent's guard fail.
_CONNECT = f"""
    UPDATE links SET deferred = false WHERE role = {Role.REFERS} AND deferred AND value IN (
        SELECT value FROM links WHERE role = {Role.VACATES} AND NOT deferred);
    DELETE FROM edges;
    INSERT INTO edges
        SELECT a.step, b.step, b.deferred, max(a.role = {Role.DROPS})
        FROM links b CROSS JOIN steps sb ON sb.id = b.step AND sb.rank NOT NULL
        CROSS JOIN links a ON a.value = b.value AND a.role = b.role - 1 AND a.step != b.step
        CROSS JOIN steps sa ON sa.id = a.step AND sa.rank NOT NULL GROUP BY 1, 2, 3;
    INSERT OR IGNORE INTO edges
        SELECT id, id + 1, false, false FROM steps WHERE part = 1 AND rank NOT NULL;
    UPDATE steps SET waits = (
        SELECT obstacle NOT NULL OR sql IS NULL FROM repairs WHERE id = repair) + (
        SELECT count(*) FROM edges CROSS JOIN steps e ON e.id = earlier
        WHERE later = steps.id AND NOT deferred AND e.place IS NULL)
    WHERE rank NOT NULL AND place IS NULL;
"""
_PLACE = """
    UPDATE steps SET place = :place, waits = NULL, phase = (
        SELECT ifnull(max(e.phase + (after_drop AND :commits)), 0)
        FROM edges CROSS JOIN steps e ON e.id = earlier WHERE later = :step)
    WHERE id = :step
"""
_RELEASE = """
    UPDATE steps SET waits = waits - 1
    WHERE id IN (SELECT later FROM edges WHERE earlier = :step AND NOT deferred)
"""
_STUCK = "SELECT repair FROM steps WHERE rank NOT NULL AND place IS NULL"
_IN_SEVERAL_PHASES = """
    SELECT repair FROM steps GROUP BY repair HAVING min(phase) < max(phase)
    UNION SELECT repair FROM pools JOIN steps USING (repair) JOIN (
        SELECT pool, max(phase) AS last FROM pools JOIN steps USING (repair)
        WHERE supplies GROUP BY pool) USING (pool)
    WHERE NOT supplies AND phase < last
"""
# Refuses every repair that depends on a refused one. A node is a repair or a pool. A step that
# leaves children behind under a deferred key depends on the step that takes its value.
_SPREAD = f"""
    CREATE TABLE needs (needed, needer, PRIMARY KEY (needed, needer)) WITHOUT ROWID;
    INSERT OR IGNORE INTO needs
        SELECT a.repair, b.repair FROM edges
        CROSS JOIN steps a ON a.id = earlier CROSS JOIN steps b ON b.id = later
        UNION ALL SELECT iif(supplies, repair, pool), iif(supplies, pool, repair) FROM pools
        UNION ALL SELECT a.repair, b.repair FROM links vacates
        CROSS JOIN links takes ON takes.value = vacates.value AND takes.role = {Role.TAKES}
        CROSS JOIN steps a ON a.id = takes.step CROSS JOIN steps b ON b.id = vacates.step
        WHERE vacates.role = {Role.VACATES} AND vacates.deferred AND vacates.rows;
    CREATE TABLE failed (node PRIMARY KEY) WITHOUT ROWID;
    INSERT INTO failed WITH RECURSIVE found (node) AS (
        SELECT +id FROM repairs WHERE obstacle NOT NULL
        UNION SELECT needer FROM found CROSS JOIN needs ON needed = node) SELECT node FROM found;
    UPDATE repairs SET obstacle = iif(EXISTS (
        SELECT 1 FROM pools CROSS JOIN failed ON node = pool WHERE repair = id AND NOT supplies
    ), '{_UNPAIRED}', '{_WAITS}') WHERE obstacle IS NULL AND id IN failed;
    DELETE FROM steps WHERE rank IS NULL OR repair IN failed;
    DELETE FROM pools WHERE repair IN failed;
    CREATE INDEX in_order ON steps (phase, place);
"""
_CHECKS = """
    SELECT not_between FROM steps CROSS JOIN repairs r ON r.id = repair
    WHERE phase = :phase AND part = 2
    UNION SELECT done FROM pools CROSS JOIN repairs ON id = repair
    WHERE done NOT NULL AND supplies = 1 AND pool IN (
        SELECT pool FROM steps CROSS JOIN pools USING (repair)
        WHERE phase = :phase AND NOT supplies)
"""


class RepairOrder:
    """Collects repairs in any order. `arrange` sorts them into one that the target accepts.

    The statements are in phases, each of which is a transaction.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        self._places = count()

    def add(self, title: str, repair: Repair, answers: Mapping[CountQuery, int]) -> int:
        """Add a repair, with the answers to its links' questions. Return its number."""
        checks = repair.check, repair.detour and repair.detour.check
        number = self._insert(
            "INSERT INTO repairs VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (repair.table, repair.event, title, repair.obstacle, *checks),
        )
        self._add_step(number, 0, repair.step, answers)
        if repair.detour:
            self._add_step(number, 1, repair.detour.first, {})
            self._add_step(number, 2, repair.detour.second, {})
        pools = [(pool, False, number, obstacle) for pool, obstacle in repair.relies_on.items()]
        pools += ((pool, True, number, None) for pool in repair.supplies)
        self._db.executemany("INSERT OR IGNORE INTO pools VALUES (?, ?, ?, ?)", pools)
        return number

    def last_number(self) -> int:
        return int(self._db.execute("SELECT ifnull(max(id), 0) FROM repairs").fetchone()[0])

    def events_after(self, number: int) -> dict[WriteEvent, int]:
        """Count the repairs that were added after this one."""
        counts = "SELECT event, count(*) FROM repairs WHERE id > ? GROUP BY event"
        return dict(self._db.execute(counts, [number]))

    def refuse(self, number: int, obstacle: str) -> None:
        self._db.execute("UPDATE repairs SET obstacle = ? WHERE id = ?", (obstacle, number))

    def refuse_deletes_after(self, number: int, obstacle: str) -> None:
        deletes = "id > ? AND event = 'DELETE' AND obstacle IS NULL"
        self._db.execute(f"UPDATE repairs SET obstacle = ? WHERE {deletes}", (obstacle, number))

    def remove(self, number: int) -> None:
        self._db.execute("DELETE FROM repairs WHERE id = ?", [number])

    def remove_after(self, number: int) -> None:
        self._db.execute("DELETE FROM repairs WHERE id > ?", [number])

    def arrange(self, depth_of: Callable[[str], int], *, commits: bool) -> None:
        """Decide on the repairs and their order.

        A table is deeper than every table that it refers to. With `commits`, a parent row is
        changed only in a later phase than its children.
        """
        db = self._db
        db.executescript(_FORGET_REMOVED)
        db.create_function("depth_of", 1, depth_of)
        self._refuse_each(_BLOCKED_BY_ROWS)
        self._refuse_each(_BLOCKED_BY_PAIRING)
        rank = """UPDATE steps SET rank = (
            SELECT iif(event = 'DELETE', -1 - depth_of(own), depth_of(own))
            FROM repairs WHERE id = repair)"""
        db.execute(f"{rank} WHERE part = 0")
        self._place_ready(commits=commits)
        # The steps that are left are in a cycle, or wait for one. Try their detours instead.
        if db.execute(f"{rank} WHERE part > 0 AND repair IN ({_STUCK})").rowcount:
            in_use = "SELECT repair FROM steps WHERE part = 1 AND rank NOT NULL"
            db.execute(f"DELETE FROM steps WHERE part = 0 AND repair IN ({in_use})")
            self._place_ready(commits=commits)
        self._refuse_each(f"SELECT repair, '{_WAITS}' FROM ({_STUCK})")
        self._refuse_each(f"SELECT repair, '{_SPLIT}' FROM ({_IN_SEVERAL_PHASES})")
        db.executescript(_SPREAD)

    def phases(self) -> list[int]:
        return [
            phase for (phase,) in self._db.execute("SELECT DISTINCT phase FROM steps ORDER BY 1")
        ]

    def statements(self, phase: int) -> Iterator[tuple[str, str, str]]:
        """Yield the table, the title and the SQL of each statement of a phase."""
        joined = "steps CROSS JOIN repairs r ON r.id = repair"
        yield from self._db.execute(
            f"SELECT own, title, sql FROM {joined} WHERE phase = ? ORDER BY place", [phase]
        )

    def checks(self, phase: int) -> Iterator[str]:
        """Yield the conditions that must hold before the phase commits."""
        return (check for (check,) in self._db.execute(_CHECKS, {"phase": phase}))

    def refusals(self) -> Iterator[tuple[str, str]]:
        """Yield the title of each repair that is not made, and why."""
        yield from self._db.execute(
            "SELECT DISTINCT title, obstacle FROM repairs WHERE obstacle NOT NULL ORDER BY id"
        )

    def tables(self) -> dict[str, bool]:
        """Return each table that has repairs, and whether any of them is not made."""
        found = self._db.execute("SELECT own, max(obstacle NOT NULL) FROM repairs GROUP BY own")
        return {table: bool(is_refused) for table, is_refused in found}

    def close(self) -> None:
        self._db.close()

    def _insert(self, sql: str, values: Sequence[object]) -> int:
        return self._db.execute(sql, values).lastrowid or 0

    def _add_step(
        self, repair: int, part: int, step: Step, answers: Mapping[CountQuery, int]
    ) -> None:
        number = self._insert(
            "INSERT INTO steps (repair, part, sql) VALUES (?, ?, ?)", (repair, part, step.sql)
        )
        for role, value, is_deferred, question, obstacle, only_if in step.links:
            if only_if and answers.get(only_if) == 0:
                continue
            rows = answers.get(question) if question else None
            self._insert(
                "INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?, ?, ?)",
                (value, int(role), number, is_deferred, rows, obstacle),
            )

    def _refuse_each(self, query: str) -> None:
        """Refuse each repair that the query finds, with the query's reason unless it has one."""
        self._db.executescript(f"""
            CREATE TABLE refused (id INTEGER PRIMARY KEY, why);
            INSERT OR IGNORE INTO refused {query};
            UPDATE repairs SET obstacle = (SELECT why FROM refused WHERE id = repairs.id)
            WHERE obstacle IS NULL AND id IN (SELECT id FROM refused);
            DROP TABLE refused;
        """)

    def _place_ready(self, *, commits: bool) -> None:
        """Give the next place to each step that waits for no other, until there is none."""
        self._db.executescript(_CONNECT)
        first = "SELECT id FROM steps WHERE waits = 0 ORDER BY rank, id LIMIT 1"
        while ready := self._db.execute(first).fetchone():
            values = {"step": ready[0], "place": next(self._places), "commits": commits}
            self._db.execute(_PLACE, values)
            self._db.execute(_RELEASE, values)
