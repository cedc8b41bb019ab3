"""The engine for Apache Iceberg tables, by their metadata file or through a catalog."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa
from pyiceberg import table as iceberg
from pyiceberg.catalog import Catalog as IcebergCatalog
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO, _read_all_delete_files, schema_to_pyarrow
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable

from recon_assets.canonical.arrow_types import is_list
from recon_assets.engines.account import Account
from recon_assets.engines.catalog import (
    CANNOT_TELL,
    Catalog,
    Database,
    database_file,
    find_schema,
    find_table,
)
from recon_assets.engines.connections.options import TEXT, TLS_TEXT, Syntax, UrlOption, matching
from recon_assets.engines.connections.urls import Url, public, scheme_of, scrub
from recon_assets.engines.files.listing import file_system, is_in_a_bucket, split_version
from recon_assets.engines.history import check_filter
from recon_assets.engines.protocol import Selection
from recon_assets.engines.scanning.reader import ArrowTable
from recon_assets.engines.sql.sqlalchemy.tls import secured_url
from recon_assets.spec.options import Options
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError, ReconError

Errors = Callable[[], AbstractContextManager[None]]

_LOSES_NULLS = "PyIceberg reads a NULL list or map of structs as an empty one"

_ARROW_FILES = {"py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO"}

_PROPERTY = matching(
    r"(s3|adls|gcs|hdfs|hf|glue|client|dynamodb|hive|gcp|header|rest|auth)\..+"
    r"|catalog|warehouse|prefix|token|credential|scope|audience|resource|oauth2-server-uri"
    r"|py-io-impl|snapshot-loading-mode|scan-planning-mode|view-endpoints-supported"
    r"|rest-page-size|namespace-separator|pool_pre_ping|ugi|py-catalog-impl|buffer-size"
)
_NESTED = "ssl.", "auth."  # PyIceberg looks for these in maps, and not under their whole names
_TLS_FILES = dict.fromkeys(("ssl.cabundle", "ssl.client.cert", "ssl.client.key"), TLS_TEXT)
_ADVICE = "It has PyIceberg's properties, such as warehouse, token and s3.region."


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
        # The schema's id is not enough, because a restored table uses ids again.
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
        """Count the rows from the manifests and delete files, without the data files."""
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
        """Return the data files, each fingerprinted with its delete files, schema and mapping.

        A path can be used again for other rows, so a file is identified by the commits that added
        it.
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


def open_table(endpoint: Endpoint) -> Iceberg:
    if scheme_of(endpoint.location) == "iceberg":
        with closing(IcebergDatabase(endpoint)) as database:
            return database.open_table(endpoint)
    tree, path, label = file_system(endpoint)
    properties, errors = dict[str, str](), partial(_errors, label, "file:///")
    if is_in_a_bucket(endpoint):
        from recon_assets.engines.files.buckets import Bucket

        assert isinstance(tree, Bucket), "its location is a bucket's"
        properties |= {name: one for name, one in tree.iceberg_properties().items() if one}
        path, errors = tree.uri(path), partial(_errors, label, endpoint.location)
    with _opening(label), errors():
        table = _from_file(path, properties, label)
        return Iceberg(table, label, endpoint.where, split_version(endpoint.location)[1], errors)


def open_database(endpoint: Endpoint) -> "IcebergDatabase | None":
    return IcebergDatabase(endpoint) if scheme_of(endpoint.location) == "iceberg" else None


def _from_file(path: str, properties: Mapping[str, str], label: str) -> StaticTable:
    """Load a metadata file, ignoring any of its properties that name a server or code to run."""
    io = PyArrowFileIO(dict(properties))
    metadata = FromInputFile.table_metadata(io.new_input(path))
    home = metadata.properties.get("write.metadata.path") or metadata.location
    if _place(home) not in _place(path).parents:
        raise InputError(
            f"{label} points to data files under {home}, so Recon would read those and not any "
            "copy beside it. Rewrite the table's paths, or name the original."
        )
    return StaticTable(("file", path), metadata, path, io, NoopCatalog("file"))


def _place(uri: str) -> PurePath:
    """Return a location without its scheme, and for Azure without its account."""
    parts = urlsplit(uri)
    if parts.scheme in ("", "file"):
        return Path(parts.path if parts.scheme else uri).resolve()
    return PurePath(parts.netloc.partition("@")[0] + parts.path)


class IcebergDatabase(Database):
    """One namespace of a catalog, as a schema. Each table is read at its own current snapshot."""

    def __init__(self, endpoint: Endpoint) -> None:
        label = public(endpoint.location)
        self._errors = partial(_errors, label, endpoint.location)
        with _opening(label), self._errors(), ExitStack() as opening:
            self._catalog = opening.enter_context(closing(_load(endpoint)))
            listed = self._catalog.list_namespaces()
            self._namespaces = [".".join(one) for one in listed]
            self._namespace = self._namespace_of(endpoint, label)
            tables = [(name[-1], "table") for name in self._catalog.list_tables(self._namespace)]
            others = [
                (f"{name}.*", "schema") for name in self._namespaces if name != self._namespace
            ]
            with suppress(NotImplementedError):
                others += ((name[-1], "view") for name in self._catalog.list_views(self._namespace))
            opening.pop_all()
        super().__init__(f"{label} {self._namespace}", Catalog.of([*tables, *others]))

    def open_table(self, endpoint: Endpoint) -> Iceberg:
        wanted = endpoint.table and endpoint.table.removeprefix(f"{self._namespace}.")
        if wanted in self.catalog.views:
            raise InputError(
                f"{self.label}.{wanted} is a view, which takes a query engine to read. Compare it "
                f"through Trino or Spark, or leave it out with {Options.exclude_table}."
            )
        name = find_table(wanted, {name: name for name in self.catalog.tables}, self.label)
        label, version = f"{self.label}.{name}", split_version(endpoint.location)[1]
        with _opening(label), self._errors():
            table = self._catalog.load_table((*self._namespace.split("."), name))
            return Iceberg(table, label, endpoint.where, version, self._errors)

    def hidden_tables(self) -> str | None:
        """Return None for a SQL catalog, which has no grants on single tables."""
        return None if isinstance(self._catalog, SqlCatalog) else CANNOT_TELL

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        with suppress(ReadError), self._errors():
            return {
                n: [name[-1] for name in self._catalog.list_tables(n)] for n in self._namespaces
            }
        return {}

    def close(self) -> None:
        self._catalog.close()

    def _namespace_of(self, endpoint: Endpoint, label: str) -> str:
        wanted = endpoint.schema or (endpoint.table or "").rpartition(".")[0]
        if "." in wanted:  # a nested namespace, which is not listed
            return wanted
        if not wanted and len(self._namespaces) != 1:
            listed = ", ".join(self._namespaces) or "none"
            raise InputError(
                f"Name a namespace of {label} with {Options.schema}. It has: {listed}."
            )
        return find_schema(wanted, self._namespaces, label) if wanted else self._namespaces[0]


def _load(endpoint: Endpoint) -> IcebergCatalog:
    """Open the catalog of a URL. Its options are PyIceberg's properties."""
    url = Url.parse(split_version(endpoint.location)[0])
    given = _ARROW_FILES | _catalog_properties(url)
    name = given.pop("catalog", None)
    if not url.driver:  # a catalog in PyIceberg's own configuration
        return load_catalog(url.place or None, **given)
    if given["type"] != "sql":
        return load_catalog("recon", **given)
    if url.driver == "sqlite":
        file = database_file(replace(endpoint, location=given["uri"]), "SQLite")
        given["uri"] = f"sqlite:///{file.resolve()}"
    return load_catalog(name or _only_catalog(given["uri"]), **given, init_catalog_tables="false")


def _only_catalog(uri: str) -> str:
    with sa.create_engine(uri, poolclass=sa.NullPool).connect() as connection:
        names = connection.scalars(
            sa.text("SELECT DISTINCT catalog_name FROM iceberg_tables")
        ).all()
    if len(names) != 1:
        raise InputError(f"Choose a catalog with ?catalog=NAME. There are: {', '.join(names)}.")
    return str(names[0])


@contextmanager
def _errors(label: str, location: str) -> Iterator[None]:
    try:
        yield
    except ReconError:
        raise
    except Exception as error:  # each catalog's client has errors of its own
        said = " ".join(scrub(str(error), location).split())[:400] or type(error).__name__
        raise ReadError(label, said.rstrip(".")) from None


@contextmanager
def _opening(label: str) -> Iterator[None]:
    try:
        yield
    except ReadError as error:
        raise InputError(
            f"Cannot read the Iceberg table at {label}: {error.reason}.",
            quoting=[error.reason],  # which can quote a partition's value
        ) from None


def _syntax(options: dict[str, UrlOption], **more: Any) -> Syntax:
    return Syntax(options, others=_PROPERTY, advice=_ADVICE, **more)


def _catalog_properties(url: Url) -> dict[str, Any]:
    """Return the properties, with the `type` and `uri` of the catalog if the URL has a suffix."""
    if not url.driver:  # a catalog in PyIceberg's own configuration
        options = _syntax({"type": TEXT, "uri": TEXT, **_TLS_FILES}).read(url)
        given = options.values
        if options.tls and not given.get("uri", "https:").lower().startswith("https:"):
            raise InputError(f"{public(url.text())} asks for TLS, and its `uri` has none.")
    elif url.driver == "glue":
        given = _syntax({}, drivers=["glue"]).read(url).values | {"type": "glue"}
    elif url.driver in ("http", "https"):
        given = _syntax(_TLS_FILES, has_https=True).read(url).values
        given |= {"type": "rest", "uri": replace(url, scheme=url.driver, query=None).text()}
    else:
        given = _of_a_sql_catalog(url)
    return _nested(given, url)


def _of_a_sql_catalog(url: Url) -> dict[str, Any]:
    """Return a SQL catalog's properties. Other options, such as `sslmode`, go to its database."""
    own = [option for option in url.options if _PROPERTY(option[0])]
    rest = [option for option in url.options if option not in own]
    given = _syntax({}, drivers=[url.driver]).read(replace(url, query=urlencode(own))).values
    database = replace(url, scheme=url.driver, query=urlencode(rest) or None)
    return given | {"type": "sql", "uri": secured_url(database.text())}


def _nested(given: dict[str, Any], url: Url) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    for name, value in sorted(given.items()):
        *path, last = name.split(".") if name.startswith(_NESTED) else [name]
        inner = properties
        for part in path:
            if not isinstance(inner := inner.setdefault(part, {}), dict):
                raise InputError(f"{public(url.text())} gives {part!r} a value and sub-options.")
        inner[last] = value
    return properties
