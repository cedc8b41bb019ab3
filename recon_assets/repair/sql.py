"""Writes column names, values and guards in the target's SQL dialect."""

import re
from dataclasses import dataclass

from recon_assets.canonical import capacity
from recon_assets.canonical.types import INSTANTS, NUMBERS, Kind
from recon_assets.compare.plan.model import Pair
from recon_assets.engines.repair_dialects import RepairDialect
from recon_assets.engines.sql.clauses import quoted
from recon_assets.repair import notations
from recon_assets.spec.value_rule import TOLERATING

_ALLOWS_ROUNDING = TOLERATING | {"scale", "time_unit"}
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?|true|false")
_MOMENT = re.compile(r"[0-9]{4}-[0-9-]{5}(T[0-9:.]+Z?)?|[0-9:.]+")


@dataclass(frozen=True)
class RepairSql:
    """The parts of a repair statement. A value with no exact SQL literal gives None."""

    dialect: RepairDialect

    def name(self, pair: Pair) -> str:
        return self.quoted(pair.target.name)

    def quoted(self, *names: str) -> str:
        """Spell a column, or a table with its schema if it has one."""
        return ".".join(quoted(name, self.dialect.quote) for name in names if name)

    def count(self, rows: str, where: str) -> str:
        return self.dialect.count.format(rows=f"{rows} WHERE {where}")

    def value(self, pair: Pair, shown: str | None) -> str | None:
        kind = pair.common.kind
        if shown is None:
            return "NULL"
        if notations.applies(pair):
            return notations.written(pair, shown, self.dialect).value
        if kind in NUMBERS and _NUMBER.fullmatch(shown):
            if pair.target.type.kind in (Kind.INTEGER, Kind.BOOLEAN):  # which refuse '3.00'
                shown = re.sub(r"\.0+$", "", shown)
            as_text = self.dialect.quotes_numbers or pair.target.type.kind == Kind.TEXT
            return f"'{shown}'" if as_text else shown
        if (kind in INSTANTS or kind == Kind.TIME) and _MOMENT.fullmatch(shown):
            return f"'{shown.replace('T', ' ').removesuffix('Z')}'"
        if kind == Kind.BINARY or (kind == Kind.UUID and pair.target.type.kind == Kind.BINARY):
            return self.dialect.binary.format(shown.removeprefix("\\x").replace("-", ""))
        if kind in (Kind.TEXT, Kind.UUID, Kind.JSON):
            return self.dialect.literal(shown)
        return None

    def fits(self, pair: Pair, shown: str | None) -> bool:
        """Return True if the target would store the value without rounding or refusing it."""
        if shown is None or notations.applies(pair):
            return True
        if "\0" in shown and not self.dialect.stores_nul:
            return False
        column, rounded = pair.target, bool(pair.rule.only(_ALLOWS_ROUNDING))
        return capacity.holds(
            column.type, column.capacity, pair.common.kind, shown, rounded=rounded
        )

    def guard(self, pair: Pair, shown: str | None, *, key: bool) -> str | None:
        """Return the condition that the column still holds exactly the value `shown`."""
        column, value, kind = self.name(pair), self.value(pair, shown), pair.common.kind
        if shown is None:
            return f"{column} IS NULL"
        if notations.applies(pair):
            _, form, sought = notations.written(pair, shown, self.dialect)
            return form and form.format(column=column, value=sought or value)
        plain = "{column} = {value}"
        forms = {
            # On a key, the plain comparison is added so that the index is used.
            Kind.TEXT: (f"{plain} AND " if key else "") + self.dialect.same_text,
            Kind.JSON: self.dialect.same_json,
            Kind.DECIMAL: self.dialect.same_decimal,
            **dict.fromkeys(INSTANTS, self.dialect.same_instant),
        }
        form = forms.get(kind, plain)
        return form.format(column=column, value=value) if form and value else None
