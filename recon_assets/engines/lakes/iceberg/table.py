"""Reads one snapshot of an Iceberg table through PyIceberg."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy
from itertools import chain
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg import table as iceberg
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, _read_all_delete_files, schema_to_pyarrow
from pyiceberg.manifest import DataFile, FileFormat

from recon_assets.canonical.arrow_types import is_list
from recon_assets.engines.account import Account
from recon_assets.engines.history import check_filter
from recon_assets.engines.protocol import Selection
from recon_assets.engines.scanning.arrow import ArrowTable
from recon_assets.support.errors import InputError, ReadError

Errors = Callable[[], AbstractContextManager[None]]

_LOSES_NULLS = "PyIceberg reads a NULL list or map of structs as an empty one"


class Iceberg(ArrowTable):
    """An Iceberg table at one snapshot, which by default is the current one."""

    def __init__(
        self,
        table: iceberg.Table,
        label: str,
        where: str | None,
        version: int | None,
        errors: Errors,
    ) -> None:
        snapshot = table.current_snapshot() if version is None else table.snapshot_by_id(version)
        if version is not None and not snapshot:
            known = ", ".join(str(one.snapshot_id) for one in table.snapshots()[-5:])
            raise InputError(f"{label} has no snapshot {version}. Its latest are: {known}.")
        self._table, self._snapshot, self._errors = table, snapshot, errors
        scan = table.scan(snapshot_id=version)
        self._schema = scan.projection()
        self._arrow_schema = schema_to_pyarrow(self._schema, include_field_ids=False)
        super().__init__(label, self._arrow_schema, where)
        # By path. A file that was committed twice has two tasks, and its rows count twice.
        self._tasks: dict[str, list[iceberg.FileScanTask]] = defaultdict(list)
        with errors():  # this refuses equality deletes, which the library cannot apply
            for task in scan.plan_files():
                self._tasks[task.file.file_path].append(task)
        number = snapshot and snapshot.snapshot_id
        self.snapshot = f"snapshot {number}" if snapshot else "none yet, as nothing was written"
        # A restored table numbers its next schema as it did the one that was undone.
        self._reading = (
            str(table.metadata.table_uuid),
            self._schema.model_dump_json(),
            str(table.metadata.name_mapping()),
        )
        self.stamp = self._reading, number, snapshot and snapshot.manifest_list
        self.primary_key = [
            f.name for f in self._schema.fields if f.field_id in self._schema.identifier_field_ids
        ]
        if len(self.primary_key) < len(self._schema.identifier_field_ids):  # some are nested
            self.primary_key = ()

    def read(self, names: Sequence[str], batch_bytes: int) -> Iterator[pa.RecordBatch]:
        """Read a file at a time. The library's public reader would hold every file whole."""
        metadata, io = self._table.metadata, self._table.io
        wanted = type(self._schema)(*(f for f in self._schema.fields if f.name in names))
        scan = ArrowScan(metadata, io, wanted, AlwaysTrue())
        for task in chain.from_iterable(self._tasks.values()):
            with self._errors():
                self._check_times(task)
                deletes = _read_all_delete_files(io, [task])
                yield from scan._record_batches_from_scan_tasks_and_deletes([task], deletes)

    def total_rows(self) -> int:
        """Count by the manifests and the delete files, and not by the data files."""
        rows = 0
        for task in chain.from_iterable(self._tasks.values()):
            with self._errors():
                found = _read_all_delete_files(self._table.io, [task])
            deletes = found.get(task.file.file_path, ())
            places = [chunk.cast(pa.int64()) for some in deletes for chunk in some.chunks]
            rows += task.file.record_count - len(pc.unique(pa.chunked_array(places, pa.int64())))
        return rows

    def account(self, selection: Selection | None = None) -> Account:
        names = [field.column.name for field in selection.all_fields] if selection else []
        damaged = (name for name in names if _gathers_structs(self._arrow_schema.field(name).type))
        return Account(unproven=dict.fromkeys(damaged, _LOSES_NULLS))

    def parts(self) -> dict[str, str]:
        """Return the data files. Each is read under its delete files, a schema and a mapping.

        A path can be used again for other rows, so each file goes by the commits that added it.
        """
        check_filter(self._where, [column.name for column in self.columns])
        added_by = self._added_by()

        def identity(file: DataFile) -> str:
            sizes = file.file_size_in_bytes, file.record_count
            return ascii((file.file_path, sizes, sorted(added_by[file.file_path])))

        def reading(task: iceberg.FileScanTask) -> str:
            return ascii((identity(task.file), sorted(map(identity, task.delete_files))))

        return {
            path: ascii((self._reading, sorted(map(reading, tasks))))
            for path, tasks in self._tasks.items()
        }

    def only(self, parts: Collection[str]) -> Self:
        some = copy(self)
        some._tasks = {path: self._tasks[path] for path in parts}
        return some

    def close(self) -> None:
        """Do nothing, as files are open only while they are read."""

    def _added_by(self) -> dict[str, list[int]]:
        """Return, for each file's path, the ids of the snapshots that added it. Ids are random."""
        found, io = defaultdict(list), self._table.io
        with self._errors():
            for manifest in self._snapshot.manifests(io) if self._snapshot else ():
                for entry in manifest.fetch_manifest_entry(io):
                    found[entry.data_file.file_path].append(entry.snapshot_id or 0)
        return found

    def _check_times(self, task: iceberg.FileScanTask) -> None:
        """Refuse a file that was added with nanoseconds, which the library would cut off."""
        if self._table.metadata.format_version > 2 or task.file.file_format != FileFormat.PARQUET:
            return
        with self._table.io.new_input(task.file.file_path).open() as stream:
            types = pq.read_schema(stream).types
        if any("timestamp[ns" in str(one) for one in types):
            reason = f"its file {task.file.file_path} has nanoseconds, and the table has none"
            raise ReadError(self.label, reason)


def _gathers_structs(arrow: pa.DataType) -> bool:
    if pa.types.is_map(arrow) or is_list(arrow):
        inner = arrow.item_type if pa.types.is_map(arrow) else arrow.value_type
        return bool(pa.types.is_struct(inner)) or _gathers_structs(inner)
    return bool(pa.types.is_struct(arrow)) and any(_gathers_structs(one.type) for one in arrow)
