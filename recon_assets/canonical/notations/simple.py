"""The notations that need only a pattern or two: addresses, hstore, money, sets and zoned times."""

import json
import re
import struct
from functools import cache
from ipaddress import IPv4Address, ip_address
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import times
from recon_assets.canonical.types import CIDR_STYLE, MARIADB_STYLE, Type

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")
_IP = re.compile(r"([0-9a-fA-F:.]{2,45})(?:/(0|[1-9][0-9]{0,2}))?")
_MAC = re.compile(r"(?:[0-9a-fA-F]{2}[:.-]?){5}(?:(?:[0-9a-fA-F]{2}[:.-]?){2})?[0-9a-fA-F]{2}")
_QUOTED = r'"((?:[^"\\]|\\.)*+)"'
_MEMBER = re.compile(rf"{_QUOTED} ?=> ?(?:{_QUOTED}|(NULL))", flags=re.DOTALL)
_HSTORE = re.compile(rf"(?:{_MEMBER.pattern}(?:, ?(?=.)|\Z))*", flags=re.DOTALL)
MONEY_SAMPLE = 1234567
_PRINTED_SAMPLE = re.compile(r"(\D*)1[0-9]*(\D*).*7(?:(\D+)0+)?(\D*)")
_ZONED = re.compile(r"([0-9:.,]+) ?(?:Z|([+-])([0-9]{2})(?::?([0-5][0-9])(?::([0-5][0-9]))?)?)")


def respell_ip(text: str, common: Type) -> str | None:
    """Respell an IP address with its prefix length."""
    if not (match := _IP.fullmatch(text)):
        return None
    address, bits = match[1], 32
    if not _IPV4.fullmatch(address):
        try:
            packed = ip_address(address).packed
        except ValueError:
            return None
        address, bits = _ipv6(packed, fewest_zeros=1 if common.detail == MARIADB_STYLE else 2), 128
    prefix = int(match[2] or bits)
    if prefix > bits:
        return None
    return address if prefix == bits and common.detail != CIDR_STYLE else f"{address}/{prefix}"


def _ipv6(packed: bytes, fewest_zeros: int) -> str:
    """Format an address as the servers do. Python's own text depends on its version."""
    groups = struct.unpack(">8H", packed)
    if not any(groups[:5]) and (groups[5] == 0xFFFF or (not groups[5] and groups[6])):
        return f"::{'ffff:' if groups[5] else ''}{IPv4Address(packed[12:])}"
    text = "".join(f":{group:x}" for group in groups) + ":"
    for zeros in range(8, fewest_zeros - 1, -1):
        before, found, after = text.partition(":0" * zeros + ":")
        if found:
            return f"{before[1:]}::{after[:-1]}"
    return text[1:-1]


def respell_mac(text: str, common: Type) -> str | None:
    return bytes.fromhex(re.sub("[:.-]", "", text)).hex(":") if _MAC.fullmatch(text) else None


def respell_hstore(text: str, common: Type) -> str | None:
    """Convert the text of a PostgreSQL `hstore` to a JSON object of texts and nulls."""
    if not _HSTORE.fullmatch(text):
        return None
    members = (
        f"{_json(name)}:{'null' if null else _json(value)}"
        for name, value, null in _MEMBER.findall(text)
    )
    return "{" + ",".join(members) + "}"


def hstore_from_json(text: str) -> str | None:
    """Return the hstore's text for a JSON object, or None if no hstore equals it."""
    members = json.loads(text, object_pairs_hook=tuple, parse_int=float)
    if not isinstance(members, tuple) or len(dict(members)) < len(members):
        return None
    if not all(isinstance(value, str | None) for _, value in members):
        return None
    return ", ".join(f"{_quoted(name)}=>{_quoted(value)}" for name, value in members)


def _json(escaped: str) -> str:
    return json.dumps(re.sub(r"\\(.)", r"\1", escaped, flags=re.DOTALL), ensure_ascii=False)


def _quoted(text: str | None) -> str:
    return "NULL" if text is None else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def respell_money(text: str, common: Type) -> str | None:
    """Return a plain decimal for an amount as PostgreSQL prints `money`, such as `-$1,234.50`.

    Only the server's own currency sign and separators are accepted, so an amount in another
    currency never matches.
    """
    for sign, sample in zip(("", "-"), common.detail.split("\n"), strict=False):
        if (form := _money_pattern(sample)) and (match := form.fullmatch(text)):
            return f"{sign}{re.sub('[^0-9]', '', match[1])}.{match[2] or 0}"
    return None


@cache
def _money_pattern(sample: str) -> re.Pattern[str] | None:
    """Return a pattern for amounts in the same format as the sample."""
    if not (parts := _PRINTED_SAMPLE.fullmatch(sample)):
        return None
    before, separator, point, after = map(re.escape, parts.groups(""))
    whole = f"[0-9]+|[0-9]{{1,4}}(?:{separator}[0-9]{{2,4}}){{0,8}}{separator}[0-9]{{3,4}}"
    fraction = f"(?:{point}([0-9]+))?" if point else "()"
    return re.compile(f"{before}({whole}){fraction}{after}")


def set_members(texts: pa.Array) -> pa.Array:
    """Split each MySQL `SET` into a list. A member is never empty, and holds no comma."""
    lists = pc.split_pattern(texts, ",")
    return pc.if_else(pc.equal(texts, ""), pa.scalar([], lists.type), lists)


def set_text(items: list[Any]) -> str | None:
    """Return the text of the set with these members, or None if no set has them."""
    can_be_members = all(type(item) is str and item and "," not in item for item in items)
    return ",".join(items) if can_be_members else None


def respell_zoned_time(text: str, common: Type) -> str | None:
    """Respell a time with a UTC offset. As in PostgreSQL, the offset is part of the value."""
    match = _ZONED.fullmatch(text)
    if not match or (clock := times.parse_clock(match[1])) is None:
        return None
    sign, *offset = match.groups("00")[1:]
    is_west = sign == "-" and set(offset) != {"00"}
    shortest = ":".join(offset).removesuffix(":00").removesuffix(":00")
    return f"{times.clock_text(clock)}{'-' if is_west else '+'}{shortest}"
