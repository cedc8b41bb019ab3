"""A pool of connections that all see one snapshot."""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import Empty, LifoQueue

from recon_assets.engines.postgresql.quoting import literal
from recon_assets.engines.postgresql.session import Server, Session
from recon_assets.errors import ReadError, ReconError


class Snapshot:
    """The first session exports its snapshot, and the others import it as workers need them."""

    def __init__(self, server: Server, leader: Session, table: str) -> None:
        self._server = server
        self._table = table
        self._exported = leader.value("SELECT pg_export_snapshot()")
        self.description = f"snapshot {leader.value('SELECT txid_current_snapshot()::text')}"
        self._sessions = [leader]
        self._idle: LifoQueue[Session] = LifoQueue()
        self._idle.put(leader)
        self._can_grow = True
        self._failure: ReadError | None = None

    @contextmanager
    def session(self) -> Iterator[Session]:
        session = self._borrow()
        try:
            if self._failure:  # the cause, and not the aborted transaction that follows from it
                raise self._failure
            yield session
        except ReadError as error:
            self._failure = self._failure or error
            raise self._failure from None
        finally:
            self._idle.put(session)

    def close(self) -> None:
        for session in self._sessions:
            session.close()

    def _borrow(self) -> Session:
        try:
            return self._idle.get_nowait()
        except Empty:
            return (self._can_grow and self._follow()) or self._idle.get()

    def _follow(self) -> Session | None:
        """One more session, or None where the server has none to spare."""
        session = None
        try:
            session = self._server.connect()
            session.begin(f"SET TRANSACTION SNAPSHOT {literal(self._exported)}")
            # An ALTER TABLE that waits for the leader would hold this lock back for good.
            session.execute("SET LOCAL lock_timeout = '1s'")
            session.execute(f"SELECT FROM {self._table} LIMIT 0")
        except ReconError:
            self._can_grow = False
            if session:
                session.close()
            return None
        self._sessions.append(session)
        return session
