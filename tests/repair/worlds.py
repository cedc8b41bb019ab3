"""Random schemas with a source's rows and a damaged copy, and what counts as harm to the copy.

Nothing here comes from Recon.
"""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

ACTIONS = ["CASCADE", "CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"]
REFUSED = "no"  # a word that some targets have a CHECK against
_DAYS = ["2030-01-01 00:00:00", "2030-06-01 00:00:00"]
_CODES = [a + b for a in "abcd" for b in "wxyz"]


@dataclass
class Reference:
    columns: list
    parent: "Table"
    referred: list
    is_optional: bool
    clauses: str


@dataclass(eq=False)
class Table:
    name: str
    key: list
    code: str | None  # the constraints of the column `code`, which is unique, if it has one
    references: list = field(default_factory=list)
    types: dict = field(default_factory=dict)

    def definition(self, *, constrained=True, picky=False):
        items = [f"{name} {type_}" for name, type_ in self.types.items()]
        items += [f"PRIMARY KEY ({', '.join(self.key)})"] if self.key else []
        if constrained:
            items += [self.code] if self.code else []
            items += [f"CHECK (word <> '{REFUSED}')"] if picky else []
            items += [
                f"FOREIGN KEY ({', '.join(x.columns)}) "
                f"REFERENCES {x.parent.name} ({', '.join(x.referred)}) {x.clauses}"
                for x in self.references
            ]
        return f"CREATE TABLE {self.name} ({', '.join(items)})"


class World:
    """A schema for one engine, with `source` and `target`, which map each table to its rows."""

    def __init__(self, pick, engine):
        self._pick, self._engine, self.tables = pick, engine, []
        for name in pick.sample(["ant", "bee", "cat", "dog", "eel"], pick.randint(2, 4)):
            self.tables.append(self._table(name))
        self.source = {table: [] for table in self.tables}
        for table in self.tables:
            for _ in range(pick.randint(3, 6)):
                self._add_row(self.source, table)
        self._mend_references(self.source)
        self.target = {table: deepcopy(rows) for table, rows in self.source.items()}
        for _ in range(pick.randint(2, 9)):
            self._damage(pick.choice(self.tables))
        self._mend_references(self.target)

    def script(self, rows, **options):
        """Return the SQL that creates the tables with these rows."""
        statements = [table.definition(**options) for table in self.tables]
        for table in self.tables:
            values = (", ".join(literal(row[name]) for name in table.types) for row in rows[table])
            statements += (f"INSERT INTO {table.name} VALUES ({each})" for each in values)
        return ";\n".join(statements)

    def later_writes(self):
        """Return some statements that an application might run. The target may refuse them."""
        pick, statements = self._pick, []
        for table in self.tables:
            changes = [{"n": pick.randrange(4)}]
            for reference in table.references:
                parent = pick.choice(self.target[reference.parent] or [{}])
                values = map(parent.get, reference.referred)
                changes.append(dict(zip(reference.columns, values, strict=True)))
            for change in changes:
                written = ", ".join(f"{name} = {literal(x)}" for name, x in change.items())
                statements.append(
                    f"UPDATE {table.name} SET {written} WHERE id % 3 = {len(statements) % 3}"
                )
        return "".join(f"{one};\n" for one in pick.sample(statements, 2))

    def _table(self, name):
        pick = self._pick
        key = pick.choice([["id"], ["id"], ["id", "part"], []] if self.tables else [["id"]])
        replaces = self._engine == "sqlite" and pick.random() < 0.3
        code = f"UNIQUE (code){' ON CONFLICT REPLACE' * replaces}"
        table = Table(name, key, code if key and pick.random() < 0.6 else None)
        table.types = dict.fromkeys(key or ["id"], "int NOT NULL")
        table.types |= {"n": "int", "word": "varchar(9)", "changed": "timestamp"}
        if self._engine in ("mysql", "mariadb"):
            table.types["changed"] = "datetime"
        if table.code:
            table.types["code"] = pick.choice(["varchar(9)", "varchar(9)", "varchar(9) NOT NULL"])
        parents = [one for one in self.tables if one.key]
        parents = pick.sample(parents, min(len(parents), pick.choice([1, 1, 2])))
        for parent in parents + [table] * bool(key and pick.random() < 0.25):
            table.references.append(self._reference(table, parent))
        return table

    def _reference(self, table, parent):
        pick, engine = self._pick, self._engine
        referred = ["code"] if parent.code and pick.random() < 0.4 else parent.key
        is_optional = parent is table or pick.random() < 0.6
        columns = [f"{parent.name}_{name}" for name in referred]
        for column, name in zip(columns, referred, strict=True):
            table.types[column] = parent.types[name].split()[0] + " NOT NULL" * (not is_optional)
        actions = [x for x in ACTIONS if is_optional or not x.startswith("SET")]
        if engine in ("mysql", "mariadb"):
            actions = [x for x in actions if x != "SET DEFAULT"]
        clauses = f"ON DELETE {pick.choice(actions)} ON UPDATE {pick.choice(actions)}"
        if engine in ("postgresql", "sqlite"):
            clauses += pick.choice(["", "", " DEFERRABLE", " DEFERRABLE INITIALLY DEFERRED"])
        return Reference(columns, parent, referred, is_optional, clauses * (engine != "duckdb"))

    def _add_row(self, rows, table):
        pick = self._pick
        row = dict.fromkeys(table.types) | self._facts()
        taken = [[one[name] for name in table.key] for one in rows[table]]
        row |= {name: pick.randrange(2 if name == "part" else 12) for name in table.key or ["id"]}
        if table.code:
            row["code"] = self._free_code(rows[table])
        if not table.key or [row[name] for name in table.key] not in taken:
            for reference in table.references:
                self._point(rows, table, row, reference)
            rows[table].append(row)

    def _facts(self):
        pick = self._pick
        return {"n": pick.randrange(4), "word": pick.choice("pq"), "changed": pick.choice(_DAYS)}

    def _free_code(self, rows):
        return self._pick.choice([x for x in _CODES if all(row["code"] != x for row in rows)])

    def _candidates(self, rows, table, row, reference):
        """List what a row may refer to. DuckDB can load a row only after its parent."""
        parents = rows[reference.parent]
        if self._engine == "duckdb" and reference.parent is table and row in parents:
            parents = parents[: parents.index(row)]
        return [[parent[name] for name in reference.referred] for parent in parents]

    def _point(self, rows, table, row, reference):
        nothing = [[None] * len(reference.columns)]
        choices = self._candidates(rows, table, row, reference) + nothing * reference.is_optional
        row.update(zip(reference.columns, self._pick.choice(choices or nothing), strict=True))

    def _damage(self, table):
        pick, rows = self._pick, self.target[table]
        if len(rows) < 2:
            return
        row, other = pick.sample(rows, 2)
        match pick.choice(["lose", "add", "add", "alter", "alter", "point", "swap", "rename"]):
            case "lose":
                rows.remove(row)
            case "add" if table.key or pick.random() < 0.5:
                self._add_row(self.target, table)
                self._adopt(table, rows[-1])
            case "add":
                rows.append(dict(row))
            case "point" if table.references:
                self._point(self.target, table, row, pick.choice(table.references))
            case "swap" if table.code:
                row["code"], other["code"] = other["code"], row["code"]
            case "rename" if table.code:
                row["code"] = self._free_code(rows)
                self._adopt(table, row)
            case "rename" if table.key:
                row["id"] = max(one["id"] for one in rows) + 20
            case _:
                row |= self._facts()

    def _adopt(self, table, parent):
        """Make some rows of the target refer to this one."""
        for child in self.tables:
            for reference in (x for x in child.references if x.parent is table):
                for row in self._pick.sample(self.target[child], 1):
                    values = (parent[name] for name in reference.referred)
                    row.update(zip(reference.columns, values, strict=True))

    def _mend_references(self, rows):
        for table in self.tables:
            for reference, row in ((x, row) for x in table.references for row in rows[table]):
                values = [row[name] for name in reference.columns]
                if None not in values and values not in self._candidates(
                    rows, table, row, reference
                ):
                    self._point(rows, table, row, reference)


def literal(value):
    return "NULL" if value is None else f"'{value}'" if isinstance(value, str) else str(value)


def harm(table, source, before, after):
    """Yield each way in which a table is worse after a repair. Rows are tuples, the key first."""
    if not table.key:
        wanted, had, has = map(Counter, (source, before, after))
        if lost := (wanted & had) - has:
            yield f"{table.name} lost {list(lost)}"
        if surplus := has - (wanted | had):
            yield f"{table.name} gained {list(surplus)}, which the source lacks"
        if len(after) < min(len(source), len(before)):
            yield f"{table.name} lost rows that were not put back"
        return
    wanted, had, has = ({x[: len(table.key)]: x for x in rows} for rows in (source, before, after))
    for key in wanted.keys() & had.keys() - has.keys():
        yield f"{table.name} lost {had[key]}"
    for key, row in has.items():
        versions = [rows[key] for rows in (wanted, had) if key in rows]
        if any(all(value != one[n] for one in versions) for n, value in enumerate(row)):
            yield f"{table.name} has {row}, and neither side had that: {versions}"
