"""A pool of connections that all see one snapshot."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, LifoQueue
from threading import Lock
from typing import Self

from recon_assets.engines.sql.dialect import Purpose
from recon_assets.engines.sql.postgresql.quoting import literal
from recon_assets.engines.sql.postgresql.session import Server, Session
from recon_assets.engines.table_ids import POSTGRESQL_DATABASE
from recon_assets.support.errors import ReadError, ReconError, SnapshotLostError, TransientReadError

SAVEPOINT = "recon_sound"
# The catalog's tables are read in the snapshot, and its functions see the present.
SAME_FILES_AND_CHILDREN = """(
    WITH locked AS (
        SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation')
    SELECT NOT EXISTS (
        SELECT FROM locked LEFT JOIN pg_class ON oid = relation
        WHERE oid IS NULL OR relfilenode NOT IN (0, pg_relation_filenode(oid))
        UNION ALL
        SELECT FROM pg_inherits JOIN pg_class ON oid = inhparent AND relkind IN ('r', 'p')
        WHERE inhparent IN (TABLE locked) AND inhrelid NOT IN (TABLE locked)))"""


@dataclass(frozen=True)
class Export:
    """An exported snapshot. Other sessions can join it while the one that exported it lives."""

    name: str
    description: str
    database: str  # with its server's start time, which tells it from one of the same name

    @classmethod
    def of(cls, leader: Session) -> Self:
        [taken] = leader.records(
            "SELECT pg_export_snapshot() AS name, txid_current_snapshot()::text AS shown, "
            f"{POSTGRESQL_DATABASE} AS database"
        )
        leader.execute(f"SAVEPOINT {SAVEPOINT}")
        return cls(taken["name"], f"snapshot {taken['shown']}", taken["database"])

    def join(self, server: Server, *first: str) -> Session | None:
        """Open a session in the snapshot and run `first`, or return None if the server refuses."""
        with suppress(ReconError), ExitStack() as opening:
            session = opening.enter_context(closing(server.connect()))
            session.begin(f"SET TRANSACTION SNAPSHOT {literal(self.name)}")
            session.execute(*first, f"SAVEPOINT {SAVEPOINT}")
            opening.pop_all()
            return session
        return None


def begin(leader: Session, beside: object, *locks: str, relation: str = "(SELECT) AS one") -> None:
    """Start the leader's transaction: in the snapshot `beside` if that is of the same database.

    A relation that was rewritten since that snapshot would look empty in it, so gets its own.
    """
    if (
        isinstance(beside, Export)
        and leader.value(f"SELECT {POSTGRESQL_DATABASE}") == beside.database
    ):
        with suppress(ReadError):
            leader.begin(*locks, f"SET TRANSACTION SNAPSHOT {literal(beside.name)}")
            leader.table(f"SELECT 1 FROM {relation} LIMIT 0")  # which locks all that it reads
            if leader.value(f"SELECT {SAME_FILES_AND_CHILDREN}"):
                return
        leader.execute("ROLLBACK")
    leader.begin(*locks)


class Snapshot:
    """One table's pool of sessions. The leader is the caller's, and followers join on demand.

    A failed statement is rolled back to a savepoint, and a follower that dies is replaced. Only the
    death of the leader loses the snapshot.
    """

    def __init__(
        self, server: Server, leader: Session, export: Export, table: str, most: int | None
    ) -> None:
        self._server, self._table, self._leader, self._export = server, table, leader, export
        self._sessions = [leader]
        self._idle: LifoQueue[Session] = LifoQueue()
        self._idle.put(leader)
        self._most, self._growing = most, Lock()
        self._loss: ReadError | None = None

    @contextmanager
    def session(self, purpose: Purpose) -> Iterator[Session]:
        session, reusable = self._borrow(), True
        try:
            if self._loss:
                raise self._loss
            session.plan_for(purpose)
            yield session
        except ReadError as error:
            reusable = bool(self._loss) or self._recover(session, error)
            if not reusable and not isinstance(error, SnapshotLostError):  # a follower died
                raise TransientReadError(error.origin, error.reason, error.state) from None
            raise self._loss or error from None
        except GeneratorExit:  # a read that was given up has been cancelled
            reusable = self._recover(
                session, ReadError(self._server.name, "the connection was lost")
            )
            raise
        finally:
            if reusable:
                self._idle.put(session)

    def close(self) -> None:
        for session in self._sessions[1:]:
            session.close()

    def _recover(self, session: Session, error: ReadError) -> bool:
        """Roll back to the savepoint, and return whether the session goes back to the pool.

        A dead leader does go back, to wake the threads that are waiting for a session.
        """
        try:
            session.roll_back_to(SAVEPOINT)
        except ReadError:
            if session is not self._leader:
                self._sessions.remove(session)
                session.close()
                return False
            self._loss = SnapshotLostError(error.origin, error.reason, error.state)
        return True

    def _borrow(self) -> Session:
        try:
            return self._idle.get_nowait()
        except Empty:
            with self._growing:
                room = not self._loss and (self._most is None or len(self._sessions) < self._most)
                follower = self._open_follower() if room else None
            return follower or self._idle.get()

    def _open_follower(self) -> Session | None:
        # An ALTER TABLE queued behind the leader would block this lock forever.
        locking = "SET LOCAL lock_timeout = '1s'", f"SELECT FROM {self._table} LIMIT 0"
        if session := self._export.join(self._server, *locking):
            self._sessions.append(session)
        else:
            self._most = len(self._sessions)
        return session
