"""Opens one Parquet file, and finds the columns whose stored values need decoding."""

from functools import cached_property, partial

import pyarrow as pa
import pyarrow.parquet as pq

from recon_assets.engines.files.parquet import decoding, footer
from recon_assets.engines.files.parquet.decoding import Decoder
from recon_assets.engines.files.parquet.spark_calendar import LegacyCalendar
from recon_assets.engines.scanning import geoarrow
from recon_assets.support.errors import InconclusiveError


class ParquetPart:
    """An open Parquet file. Each array that `reader` gives must go through `decoded`."""

    def __init__(self, stream: pa.NativeFile, label: str, read_ahead: int) -> None:
        self._label, self._stream = label, stream
        self._open = partial(
            pq.ParquetFile,
            stream,
            buffer_size=read_ahead,  # or a whole column chunk is read at once
            pre_buffer=False,
            binary_type=pa.large_binary(),
            page_checksum_verification=True,
        )
        self._has_optional_keys = False
        try:
            self._declared = self._open()
        except pa.ArrowInvalid as error:
            if "Map keys must be annotated as required" not in str(error):
                raise
            self._has_optional_keys = True
            edited = footer.rewritten(stream, footer.optional_keys_as_lists)
            self._declared = self._open(metadata=edited)
        self.metadata: pq.FileMetaData = self._declared.metadata
        self.calendar = LegacyCalendar.of(label, self.metadata.metadata or {})

    @cached_property
    def schema(self) -> pa.Schema:
        """The types of the decoded columns. An INT96 is declared in nanoseconds."""
        stored = geoarrow.marked(self._declared.schema_arrow)
        fields = (field.with_type(self._decoded_type(field)) for field in stored)
        return pa.schema(fields, stored.metadata)

    @cached_property
    def reader(self) -> pq.ParquetFile:
        if all(column.physical_type != "INT96" for column in self._declared.schema):
            return self._declared
        edits = footer.optional_keys_as_lists, footer.int96_as_bytes
        return self._open(metadata=footer.rewritten(self._stream, *edits))

    def decoded(self, name: str, array: pa.Array) -> pa.Array:
        if name not in self._decoders:
            return array
        try:
            return decoding.decoded(array, self._decoders[name])
        except decoding.UnrepresentableError as error:
            raise InconclusiveError(
                "read_failed",
                f"Column {name!r} of {self._label} holds {error}, which Recon cannot compare. "
                "Exclude it to compare the rest.",
            ) from None

    @cached_property
    def _decoders(self) -> dict[str, list[Decoder | None]]:
        """The decoder of each leaf, for the columns that need any."""
        found, columns = {}, iter(self._declared.schema)
        for field in self._declared.schema_arrow:
            leaves = [self._decoder(next(columns), leaf) for leaf in decoding.leaves_of(field.type)]
            if any(leaves) or (self._has_optional_keys and field.type.num_fields):
                found[field.name] = leaves
        return found

    def _decoder(self, column: pq.ColumnSchema, arrow: pa.DataType) -> Decoder | None:
        calendar = self.calendar
        if column.physical_type == "INT96":
            legacy = calendar if calendar.in_int96 else None
            return partial(decoding.int96, zone=getattr(arrow, "tz", None), calendar=legacy)
        if column.converted_type == "INTERVAL":
            return decoding.intervals
        if calendar.in_dates and pa.types.is_date(arrow):
            return partial(decoding.legacy_dates, calendar=calendar)
        if calendar.in_dates and pa.types.is_timestamp(arrow) and arrow.tz and arrow.unit != "ns":
            return partial(decoding.legacy_timestamps, calendar=calendar)
        return None

    def _decoded_type(self, field: pa.Field) -> pa.DataType:
        if field.name not in self._decoders:
            return field.type
        retyping = [
            one if one is decoding.intervals else None for one in self._decoders[field.name]
        ]
        return decoding.decoded(pa.nulls(0, field.type), retyping).type
