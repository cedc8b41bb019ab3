"""Reads MySQL's privileges: those that decide what this account sees, and those on a database."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from recon_assets.engines.inventory import CatalogObject
from recon_assets.engines.sql.create_statement import (
    NAME,
    VERBATIM_MYSQL,
    Clauses,
    names_in,
    unquoted,
)
from recon_assets.engines.sql.mysql.session import MysqlSession
from recon_assets.spec.structure import Aspect

_GRANT = rf"^(GRANT|REVOKE) (.*?) ON (\*|{NAME})\.(\*|{NAME}) (?:TO|FROM) (\S+)"
_LISTING_ROUTINES = "EXECUTE", "ALTER ROUTINE", "CREATE ROUTINE", "SHOW CREATE ROUTINE"
# In `mysql.db`, the database's name is a pattern.
_GRANTS = {
    "db": "CAST(%s AS BINARY) LIKE CAST(Db AS BINARY)",
    **dict.fromkeys(("tables_priv", "columns_priv", "procs_priv"), "Db = %s"),
}


class _Grant(NamedTuple):
    """One line of SHOW GRANTS. `*` stands for every database or table."""

    revokes: bool
    privileges: frozenset[str]
    database: str
    table: str
    grantee: str

    def has(self, privilege: str) -> bool:
        return not self.privileges.isdisjoint({privilege, "ALL PRIVILEGES"})


class Privileges:
    """The privileges on one database. Each list is read once, when it is first needed."""

    def __init__(self, session: MysqlSession, database: str) -> None:
        self._session, self._database = session, database

    def hidden_of_table(self, table: str) -> dict[Aspect, str]:
        """Return the kinds of a table's objects that the server may hide, each with the reason."""
        hidden = self._hidden_grants()
        if not self._holds("TRIGGER", self._database, table):
            hidden[Aspect.TRIGGER] = "the user lacks the TRIGGER privilege"
        return hidden

    def hidden_of_database(self) -> dict[Aspect, str]:
        hidden = self._hidden_grants()
        if not self._holds("EVENT", self._database):
            hidden[Aspect.EVENT] = "the user lacks the EVENT privilege"
        if self._session.is_mariadb:
            reads_routines, needed = self._holds("SELECT", "mysql", "proc"), "SELECT on mysql.proc"
        else:
            reads_routines = self._holds("SELECT", "*") or self._holds("SHOW_ROUTINE", "*")
            needed = "the SHOW_ROUTINE privilege"
        if not (reads_routines or any(self._holds(x, self._database) for x in _LISTING_ROUTINES)):
            hidden[Aspect.ROUTINE] = f"the user lacks {needed}"
        return hidden

    def granted_on(self, name: str = "", kind: str = "") -> list[CatalogObject]:
        """Return the privileges on a table, a view or a routine of a kind, or on the database."""
        return (self._granted or {}).get((kind, name.lower() if kind else name), [])

    def is_missing(self, account: str) -> bool:
        """Return True if the server is known to have no such user or role."""
        user, host, *_ = *names_in(account, VERBATIM_MYSQL), "", ""
        return bool(self._accounts) and (user, host.lower()) not in self._accounts

    def _holds(self, privilege: str, database: str, table: str = "*") -> bool:
        """Return True if this account certainly has a privilege.

        The server applies only one of a grantee's patterns that match a database, so all of them
        must give the privilege.
        """
        by_grantee, is_global, is_revoked = defaultdict(list), False, False
        for grant in (*self._own.get("*", ()), *(self._own.get(table, ()) if table != "*" else ())):
            if grant.revokes:
                is_revoked |= grant.database == database and grant.has(privilege)
            elif grant.database == "*":
                is_global |= grant.has(privilege)
            elif grant.table == "*" and database != "*" and _is_like(database, grant.database):
                by_grantee[grant.grantee].append(grant.has(privilege))
            elif grant.database == database and grant.has(privilege):
                return True
        return (is_global and not is_revoked) or any(map(all, by_grantee.values()))

    def _hidden_grants(self) -> dict[Aspect, str]:
        reason = "the user lacks SELECT on the grant tables in `mysql`"
        return {Aspect.PRIVILEGE: reason} if self._granted is None else {}

    @cached_property
    def _own(self) -> dict[str, list[_Grant]]:
        """The grants of this account and of its active roles, by table."""
        grants = defaultdict(list)
        for row in self._session.definitions("SHOW GRANTS"):
            [line] = row.values()
            if found := Clauses(line, VERBATIM_MYSQL).take(_GRANT):
                _, verb, listed, database, table, grantee = found
                privileges = frozenset(x.rest for x in Clauses(listed, VERBATIM_MYSQL).split())
                place = unquoted(database), unquoted(table)
                grants[place[1]].append(_Grant(verb == "REVOKE", privileges, *place, grantee))
        return grants

    @cached_property
    def _granted(self) -> dict[tuple[str, str], list[CatalogObject]] | None:
        """Everyone's privileges, by the kind of routine and the name. None if they are hidden."""
        granted = defaultdict[tuple[str, str], list[CatalogObject]](list)
        for table, condition in _GRANTS.items():
            query = f"SELECT * FROM mysql.{table} WHERE {condition}"
            if (rows := self._session.definitions_if_allowed(query, self._database)) is None:
                return None
            for row in rows:
                name = row.get("table_name") or row.get("routine_name", "").lower()
                granted[row.get("routine_type", ""), name] += _privileges_in(row)
        return granted

    @cached_property
    def _accounts(self) -> set[tuple[str, str]]:
        rows = self._session.definitions_if_allowed("SELECT user, host FROM mysql.user")
        return {(row["user"], row["host"].lower()) for row in rows or ()}


def _privileges_in(row: Mapping[str, str]) -> Iterator[CatalogObject]:
    """Yield the privileges in a row of a grant table, which has a flag for each or lists them."""
    column = row.get("column_name")
    flags = [
        name.removesuffix("_priv") for name in row if name.endswith("_priv") and row[name] == "Y"
    ]
    listed = row.get("table_priv", row.get("proc_priv", row.get("column_priv", "")))
    for privilege in map(str.upper, flags or filter(None, listed.split(","))):
        yield CatalogObject(
            Aspect.PRIVILEGE,
            "privilege of",
            f"{row['user']}@{row['host']}".removesuffix("@"),
            {"privilege": privilege},
            columns=(column,) if column else (),
            detail=privilege.replace("_", " "),
            is_called_by_name=True,
        )


def _is_like(name: str, pattern: str) -> bool:
    wildcards = {"%": ".*", "_": "."}
    parts = (wildcards.get(part) or re.escape(part[-1]) for part in re.findall(r"\\?.", pattern))
    return bool(re.fullmatch("".join(parts), name))
