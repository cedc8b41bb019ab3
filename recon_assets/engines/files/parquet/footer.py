"""Rewrites the schema in a Parquet footer, in memory, where Arrow would refuse or misread it.

The footer is in Thrift's compact protocol. The numbers below are those of `parquet.thrift`.
"""

import io
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

MAP_ENTRIES = "recon map entries"  # the name of the items of a list that is really a map

SchemaElement = dict[int, tuple[int, bytes]]
"""The wire type and the encoded value of each field, by the field's id."""

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_SCHEMA = 2  # of `FileMetaData`
_TYPE, _LENGTH, _REPETITION, _NAME, _CHILDREN, _CONVERTED, _LOGICAL = 1, 2, 3, 4, 5, 6, 10
_INT96, _FIXED_BYTES = 3, 7
_OPTIONAL, _REPEATED = 1, 2
_CONVERTED_MAPS, _CONVERTED_LIST = (1, 2), 3
_LOGICAL_MAP = _STRUCT, b"\x2c\0\0"


def rewritten(
    stream: pa.NativeFile, *edits: Callable[[Sequence[SchemaElement]], None]
) -> pq.FileMetaData:
    """Return a file's footer, with the edits made to its schema."""
    end = stream.size() - 8
    length = int.from_bytes(stream.read_at(4, end), "little")
    footer = _Thrift(stream.read_at(length, end - length))
    for field, wire_type in footer.fields():
        if field == _SCHEMA:
            break
        footer.skip(wire_type)
    count, _ = footer.list_header()
    start = footer.tell()
    elements = [footer.struct() for _ in range(count)]
    for edit in edits:
        edit(elements)
    edited = b"".join([footer.getvalue()[:start], *map(_encoded, elements), footer.read()])
    whole = b"PAR1" + edited + len(edited).to_bytes(4, "little") + b"PAR1"
    return pq.read_metadata(pa.BufferReader(whole))


def optional_keys_as_lists(elements: Sequence[SchemaElement]) -> None:
    """Redeclare each map with an optional key as a list of entries, which has the same layout.

    Presto, Athena and early Trino wrote such maps. The format forbids them, and Arrow refuses them.
    """
    maps = [_i32(converted) for converted in _CONVERTED_MAPS]
    for group, entries, key in zip(elements, elements[1:], elements[2:], strict=False):
        if (
            (group.get(_CONVERTED) in maps or group.get(_LOGICAL) == _LOGICAL_MAP)
            and (entries.get(_REPETITION), entries.get(_CHILDREN)) == (_i32(_REPEATED), _i32(2))
            and key.get(_REPETITION) == _i32(_OPTIONAL)
        ):
            for element in (group, entries):
                element.pop(_LOGICAL, None)
                element.pop(_CONVERTED, None)
            group[_CONVERTED] = _i32(_CONVERTED_LIST)
            entries[_NAME] = _BINARY, _varint(len(MAP_ENTRIES)) + MAP_ENTRIES.encode()


def int96_as_bytes(elements: Sequence[SchemaElement]) -> None:
    """Redeclare each INT96 as 12 raw bytes, because Arrow's own conversion overflows."""
    for element in elements:
        if element.get(_TYPE) == _i32(_INT96):
            element |= {_TYPE: _i32(_FIXED_BYTES), _LENGTH: _i32(12)}


class _Thrift(io.BytesIO):
    """A cursor over a footer that Arrow has already parsed, and that is therefore well formed."""

    def fields(self) -> Iterator[tuple[int, int]]:
        """Yield the id and the wire type of each field of a struct. The caller reads its value."""
        field = 0
        while header := self.read(1)[0]:
            step, wire_type = divmod(header, 16)
            field = field + step if step else self._varint() >> 1
            yield field, wire_type

    def struct(self) -> SchemaElement:
        found = {}
        for field, wire_type in self.fields():
            start = self.tell()
            self.skip(wire_type)
            size = self.tell() - start
            self.seek(start)
            found[field] = wire_type, self.read(size)
        return found

    def list_header(self) -> tuple[int, int]:
        count, wire_type = divmod(self.read(1)[0], 16)
        return self._varint() if count == 15 else count, wire_type

    def skip(self, wire_type: int) -> None:
        if wire_type in (_I16, _I32, _I64):
            self._varint()
        elif wire_type in (_BYTE, _DOUBLE):
            self.read(1 if wire_type == _BYTE else 8)
        elif wire_type == _BINARY:
            self.read(self._varint())
        elif wire_type == _STRUCT:
            self.struct()
        elif wire_type in (_LIST, _SET):
            count, item = self.list_header()
            for _ in range(count):
                self.skip(_BYTE if item in (_TRUE, _FALSE) else item)
        elif wire_type not in (_TRUE, _FALSE):
            raise pa.ArrowInvalid("its schema has a field that Parquet does not define")

    def _varint(self) -> int:
        number = shift = 0
        while (byte := self.read(1)[0]) > 127:
            number |= (byte - 128) << shift
            shift += 7
        return number | byte << shift


def _encoded(element: SchemaElement) -> bytes:
    fields = (
        bytes([wire_type]) + _varint(field << 1) + value
        for field, (wire_type, value) in sorted(element.items())
    )
    return b"".join([*fields, b"\0"])


def _i32(number: int) -> tuple[int, bytes]:
    return _I32, _varint(number << 1)


def _varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low + 128]) + _varint(rest) if rest else bytes([low])
