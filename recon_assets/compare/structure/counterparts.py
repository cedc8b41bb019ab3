"""Tests whether the target's catalog objects can do the job of one of the source's."""

import re
from collections.abc import Iterable, Sequence

from recon_assets.engines.inventory import CHECK_OPTION, Bound, CatalogObject
from recon_assets.spec import names
from recon_assets.spec.structure import Aspect

# A program's comments, and its other tokens.
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|('[^']*'|"[^"]*"|\w+|\S)""", re.DOTALL)


def could_be(one: CatalogObject, other: CatalogObject) -> bool:
    """Return True if two objects in one place may do the same job, at least in part."""
    if not (one.firing and other.firing):
        return True
    for rule, trigger in ((one, other), (other, one)):
        is_blind = trigger.definition is not None and not mentions(trigger, rule.columns)
        if rule.kind == Aspect.DEFAULT and is_blind:
            return False  # a trigger that never names the column is no port of its ON UPDATE
    timings = {one.firing.timing, other.firing.timing}
    is_in_step = len(timings) == 1 or (None in timings and "instead of" not in timings)
    return is_in_step and not set(one.firing.events).isdisjoint(other.firing.events)


def shortfall(one: CatalogObject, found: Sequence[CatalogObject]) -> str | None:
    """Return why another engine's counterparts cannot do an object's job, if that is known."""
    if one.kind == Aspect.PARTITION and not _has_room(one, found):
        return "the target has no partition for some of its later rows"
    if one.noun == "view" and all(other.noun == "materialized view" for other in found):
        return "the target's does not follow the rows until it is refreshed"
    if CHECK_OPTION in (one.definition or ()) and not any(
        CHECK_OPTION in (other.definition or ()) for other in found
    ):
        return "the target's has no check option"
    changes_rows = one.firing and one.firing.is_per_row and one.firing.timing == "before"
    if changes_rows and not any(other.firing and other.firing.is_per_row for other in found):
        return "the target's runs once for a statement, and sees no row"
    return None


def _has_room(one: CatalogObject, found: Sequence[CatalogObject]) -> bool:
    """Return False if partitions, none of which is open, are known to refuse rows of `one`."""
    bounds = [other.bound for other in found if other.bound]
    if not (own := one.bound) or not bounds or own.is_list != bounds[0].is_list:
        return not one.is_strongest
    if own.is_list:
        return {value for bound in bounds for value in bound.values}.issuperset(own.values)
    return not one.is_strongest and not all(_ends_sooner(bound, own) for bound in bounds)


def _ends_sooner(bound: Bound, other: Bound) -> bool:
    """Return True if both ranges end at a whole number or both on a day, and the first is less."""
    ends = bound.values[0], other.values[0]
    if all(re.fullmatch("-?[0-9]+", end) for end in ends):
        return int(ends[0]) < int(ends[1])
    return all(re.match(r"\d{4}-\d\d-\d\d", end) for end in ends) and ends[0][:10] < ends[1][:10]


def is_out_of_order(own: Sequence[str], copy: Sequence[str]) -> bool:
    return [one for one in own if one in copy] != [one for one in copy if one in own]


def is_respelled(one: CatalogObject, other: CatalogObject) -> bool:
    """Return True if two programs differ only in how their bodies are laid out and capitalised."""

    def words(each: CatalogObject, part: str) -> list[str]:
        found = filter(None, _TOKEN.findall((each.definition or {}).get(part, "")))
        return [word if word[0] in "'\"" else word.lower() for word in found]

    return all(
        part.endswith("body") and words(one, part) == words(other, part)
        for part in differing_parts(one, other)
    )


def cover(one: CatalogObject, found: Sequence[CatalogObject]) -> bool:
    """Return True if there is a counterpart, and for a trigger one for each of its events."""
    events = {event for other in found if other.firing for event in other.firing.events}
    return events.issuperset(one.firing.events) if one.firing else bool(found)


def differing_parts(one: CatalogObject, other: CatalogObject) -> list[str]:
    own, others = (
        {**(each.definition or {}), "events": each.firing and set(each.firing.events)}
        for each in (one, other)
    )
    return [part for part in {**own, **others} if own.get(part) != others.get(part)]


def mentions(one: CatalogObject, wanted: Iterable[str]) -> bool:
    """Return True if an object's definition has any of these names as a whole word."""
    text = " ".join((one.definition or {}).values())
    words = set(map(names.loose, re.findall(r"\w+", text)))
    return any(
        names.loose(name) in words or words.issuperset(map(names.loose, re.findall(r"\w+", name)))
        for name in wanted
    )
