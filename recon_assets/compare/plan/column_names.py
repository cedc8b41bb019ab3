"""Matches the source's columns with the target's, by name or by the user's mapping."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from recon_assets.engines.protocol import Column, Documents, Survey, Table
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError

# The names of the columns and tables that loading tools add to a copy.
_LOADER_PATTERNS = "_dlt_*", "_airbyte_*", "_fivetran_*", "_sdc_*", "_sling_*", "_peerdb_*"


@dataclass(frozen=True)
class ColumnMatch:
    """A source column and the target column that it matches. One of the two may be missing."""

    name: str
    source: Column | None
    target: Column | None


class ColumnMatches:
    """All the column matches of two tables, and the lookup of a match by name."""

    def __init__(
        self, source: Table, target: Table, mapping: Mapping[str, str], key: Sequence[str]
    ) -> None:
        self._source, self._target = source, target
        # A side of documents whose fields are discovered only during the read.
        self._unsurveyed_side: Documents | None = None
        source_documents, target_documents = source.as_documents(), target.as_documents()
        if source_documents and target_documents:
            # If both sides are empty there are no fields to match, so assume the key's.
            self.all = _between_documents(source_documents, target_documents, mapping) or [
                ColumnMatch(name, source_documents.assume(name), target_documents.assume(name))
                for name in key or ["_id"]
            ]
        elif target_documents:
            self._unsurveyed_side = target_documents
            mirrored = _columns_with_fields(source, target_documents, mapping, "source")
            self.all = [ColumnMatch(column.name, column, field) for column, field in mirrored]
        elif source_documents:
            self._unsurveyed_side = source_documents
            reverse = {in_target: in_source for in_source, in_target in mapping.items()}
            mirrored = _columns_with_fields(target, source_documents, reverse, "target")
            self.all = [ColumnMatch(field.name, field, column) for column, field in mirrored]
        else:
            source_columns = [_mapped_column(name, source.columns, "source") for name in mapping]
            target_columns = [
                _mapped_column(name, target.columns, "target") for name in mapping.values()
            ]
            mapped = list(zip(source_columns, target_columns, strict=True))
            self.all = _paired(source.columns, target.columns, mapped)

    def find(self, wanted: Iterable[str | None], role: str) -> list[ColumnMatch]:
        """Look up each name on either side. Raise `InputError` if it is unknown or ambiguous."""
        return list(dict.fromkeys(self._find(name, role) for name in wanted if name))

    def present(self, wanted: Iterable[str | None]) -> list[ColumnMatch]:
        """Look up each name as `find` does, but skip those that are unknown or ambiguous."""
        return [found[0] for name in wanted if name and len(found := self._candidates(name)) == 1]

    def has(self, name: str) -> bool:
        """Return True if either side has a column of this name, even an ambiguous one."""
        return bool(self._candidates(name))

    def like(self, wanted: str) -> list[ColumnMatch]:
        """Look up a name as `present` does. If that fails, treat the name as a pattern."""
        if (found := self.present([wanted])) or not names.is_pattern(wanted):
            return found
        return [
            match
            for match in self.all
            if names.like(wanted, [c.name for c in (match.source, match.target) if c])
        ]

    def find_or_assume(self, name: str, role: str) -> ColumnMatch:
        """Look up a column that only one side needs to have.

        If one side is documents, an unknown name is assumed to be a field that was not yet seen.
        """
        if self._candidates(name) or not self._unsurveyed_side:
            return self._find(name, role)
        column = self._unsurveyed_side.assume(name)
        return (
            ColumnMatch(name, column, None)
            if self._source.as_documents()
            else ColumnMatch(name, None, column)
        )

    def primary_key(self) -> list[ColumnMatch]:
        """Return either side's primary key, or an empty list.

        A key that a table declares is preferred to a document store's own identity field.
        """
        tables = sorted((self._source, self._target), key=lambda t: bool(t.as_documents()))
        for table in tables:
            found = self.present(table.primary_key)
            if found and len(found) == len(table.primary_key):
                return found
        return []

    def _candidates(self, name: str) -> list[ColumnMatch]:
        known = {match.name: match for match in self.all}
        by_either_name = {match.target.name: match for match in self.all if match.target} | known
        if name in by_either_name:
            return [by_either_name[name]]
        return list(
            dict.fromkeys(
                by_either_name[n]
                for n in names.matches(name, known) or names.matches(name, by_either_name)
            )
        )

    def _find(self, name: str, role: str) -> ColumnMatch:
        if len(found := self._candidates(name)) != 1:
            problem = "is ambiguous" if found else "is on neither side"
            help_ = names.suggestion(name, [match.name for match in self.all])
            raise InputError(f"The {role} {name!r} {problem}. {help_}")
        return found[0]


def _mapped_column(name: str, columns: Sequence[Column], side: str) -> Column:
    by_name = {column.name: column for column in columns}
    found = names.matches(name, by_name)
    if len(found) != 1:
        raise InputError(
            f"The mapping names {name!r}, which is not a column of the {side}. "
            + names.suggestion(name, by_name)
        )
    return by_name[found[0]]


def _paired(
    source: Sequence[Column], target: Sequence[Column], mapped: Sequence[tuple[Column, Column]]
) -> list[ColumnMatch]:
    partner = {in_source.name: in_target for in_source, in_target in mapped}
    taken = {in_target.name for in_target in partner.values()}
    spare = {column.name: column for column in target if column.name not in taken}
    loose = names.pair([c.name for c in source if c.name not in partner], list(spare))
    partner |= {in_source: spare.pop(in_target) for in_source, in_target in loose.items()}
    matches = [ColumnMatch(column.name, column, partner.get(column.name)) for column in source]
    return matches + [ColumnMatch(name, None, column) for name, column in spare.items()]


def _columns_with_fields(
    table: Table, documents: Documents, mapping: Mapping[str, str], side: str
) -> Iterable[tuple[Column, Column]]:
    """Pair each column of a table with the field of the documents that has its name or mapping.

    The documents are read to find the fields' types only if some column declares no type.
    """
    field_of = {
        _mapped_column(name, table.columns, side).name: field for name, field in mapping.items()
    }
    fields = [field_of.get(column.name, column.name) for column in table.columns]
    if any(column.type.readable_as for column in table.columns):
        return zip(table.columns, documents.survey(fields).named, strict=True)
    return zip(table.columns, map(documents.assume, fields), strict=True)


def _between_documents(
    source: Documents, target: Documents, mapping: Mapping[str, str]
) -> list[ColumnMatch]:
    source_survey, target_survey = (
        source.survey(list(mapping)),
        target.survey(list(mapping.values())),
    )
    mapped = list(zip(source_survey.named, target_survey.named, strict=True))
    matches = _paired(
        [*source_survey.named, *source_survey.others],
        [*target_survey.named, *target_survey.others],
        mapped,
    )
    completed = (
        _complete_match(match, source, source_survey, target, target_survey) for match in matches
    )
    return list(filter(None, completed))


def _complete_match(
    match: ColumnMatch,
    source: Documents,
    source_survey: Survey,
    target: Documents,
    target_survey: Survey,
) -> ColumnMatch | None:
    """Pair a field that only one side has with an assumed field on the other side, if safe.

    It is safe if the field is always null, or the other side is empty. Return None to leave out a
    store's own identity field, where the other side has nothing like it.
    """
    if match.source and match.target:
        return match
    owner, owner_survey, other, other_survey = (
        (source, source_survey, target, target_survey)
        if match.source
        else (target, target_survey, source, source_survey)
    )
    if match.name == owner.identity and not (other_survey.empty and other.identity):
        return None
    if match.name not in owner_survey.never_set and not other_survey.empty:
        return match
    absent = other.assume(match.name)
    return ColumnMatch(match.name, match.source or absent, match.target or absent)


def is_a_loaders(name: str) -> bool:
    """Return True if the name is one that a loading tool gives to its own tables or columns."""
    return any(names.like(pattern, [name]) for pattern in _LOADER_PATTERNS)


def loader_note(unpaired: Collection[str]) -> list[Diagnostic]:
    """Return a note on how to exclude the unpaired names that a loading tool added."""
    found = {
        pattern: some for pattern in _LOADER_PATTERNS if (some := names.like(pattern, unpaired))
    }
    listed = names.listed([name for some in found.values() for name in some])
    message = f"Add {Options.exclude(list(found))} to leave out what a loader added: {listed}."
    return [Diagnostic("loader_columns", message)] if found else []
