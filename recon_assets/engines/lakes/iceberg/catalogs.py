"""Finds an Iceberg table: by its metadata file, or by its name in a catalog."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from urllib.parse import urlsplit

import sqlalchemy as sa
from pyiceberg.catalog import Catalog as IcebergCatalog
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable

from recon_assets.engines.catalog import Catalog, database_file, find_schema, find_table
from recon_assets.engines.connections.urls import Url, public, scheme_of, scrub
from recon_assets.engines.database import Database
from recon_assets.engines.files.listing import file_system, is_in_a_bucket
from recon_assets.engines.files.versions import split_version
from recon_assets.engines.grants import CANNOT_TELL
from recon_assets.engines.lakes.iceberg.options import catalog_properties
from recon_assets.engines.lakes.iceberg.table import Iceberg
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError, ReconError

_ARROW_FILES = {"py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO"}


def open_table(endpoint: Endpoint) -> Iceberg:
    if scheme_of(endpoint.location) == "iceberg":
        with closing(IcebergDatabase(endpoint)) as database:
            return database.open_table(endpoint)
    tree, path, label = file_system(endpoint)
    properties, errors = dict[str, str](), partial(_errors, label, "file:///")
    if is_in_a_bucket(endpoint):
        from recon_assets.engines.files.buckets.bucket import Bucket

        assert isinstance(tree, Bucket), "its location is a bucket's"
        properties |= {name: one for name, one in tree.iceberg_properties().items() if one}
        path, errors = tree.uri(path), partial(_errors, label, endpoint.location)
    with _opening(label), errors():
        table = _from_file(path, properties, label)
        return Iceberg(table, label, endpoint.where, split_version(endpoint.location)[1], errors)


def _from_file(path: str, properties: Mapping[str, str], label: str) -> StaticTable:
    """Load a metadata file. Its own properties never choose a server, or code to run."""
    io = PyArrowFileIO(dict(properties))
    metadata = FromInputFile.table_metadata(io.new_input(path))
    home = metadata.properties.get("write.metadata.path") or metadata.location
    if _place(home) not in _place(path).parents:
        raise InputError(
            f"{label} names the files under {home}, so those would be read, and not any copy "
            "beside it. Rewrite the table's paths, or name the original."
        )
    return StaticTable(("file", path), metadata, path, io, NoopCatalog("file"))


def _place(uri: str) -> PurePath:
    """Return a location without its scheme, or the account that Azure's have."""
    parts = urlsplit(uri)
    if parts.scheme in ("", "file"):
        return Path(parts.path if parts.scheme else uri).resolve()
    return PurePath(parts.netloc.partition("@")[0] + parts.path)


class IcebergDatabase(Database):
    """One namespace of a catalog, as a schema. Each table is read at its own current snapshot."""

    @classmethod
    def of(cls, endpoint: Endpoint) -> "IcebergDatabase | None":
        return cls(endpoint) if scheme_of(endpoint.location) == "iceberg" else None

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
                "through Trino or Spark, or leave it out with --exclude-table."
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
        if "." in wanted:  # one inside another, which is not listed
            return wanted
        if not wanted and len(self._namespaces) != 1:
            listed = ", ".join(self._namespaces) or "none"
            raise InputError(f"Name a namespace of {label} with --schema. It has: {listed}.")
        return find_schema(wanted, self._namespaces, label) if wanted else self._namespaces[0]


def _load(endpoint: Endpoint) -> IcebergCatalog:
    """Open the catalog of a URL. Its options are PyIceberg's properties."""
    url = Url.parse(split_version(endpoint.location)[0])
    given = _ARROW_FILES | catalog_properties(url)
    name = given.pop("catalog", None)
    if not url.driver:  # one that PyIceberg's own configuration names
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
