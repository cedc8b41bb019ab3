"""Spark SQL's dialect."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession

from recon_assets.engines.connections.urls import Url
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.spark.forms import form_of
from recon_assets.engines.sql.spark.options import connection_string
from recon_assets.engines.sql.warehouse.dialect import TAG, Warehouse
from recon_assets.engines.sql.warehouse.forms import Attribute, Form
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InconclusiveError

# With any other value, a file that cannot be read would be passed over.
_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreInvalidPartitionPaths": "false",
}
# The same for Hive tables, which a session cannot set, and Iceberg's switch to another branch.
_UNSET = "spark.files.ignoreCorruptFiles", "spark.files.ignoreMissingFiles", "spark.wap.branch"
_RETRIES = 4  # the client's own would wait ten minutes for a server that is not there


class Spark(Warehouse):
    """The SQL dialect for Spark, in a session of its own."""

    quote_mark = "`"

    def connect(self, endpoint: Endpoint) -> None:
        self._spark = spark = SparkSession(connection_string(endpoint.location))
        spark.client.set_retry_policies([DefaultPolicy(max_retries=_RETRIES)])
        spark.addTag(TAG)
        for name, value in _SETTINGS.items():
            if spark.conf.get(name, value) != value or "Zone" in name:
                spark.conf.set(name, value)
        if changed := [n for n in _UNSET if str(spark.conf.get(n, "false")).lower() != "false"]:
            raise InconclusiveError(
                "changed_setting",
                f"The session on {self.name} has changed settings that could alter its rows: "
                f"{', '.join(changed)}. Use a server that is started without them.",
            )
        *catalog, schema = (Url.parse(endpoint.location).database or "").split("/")
        if catalog:
            spark.catalog.setCurrentCatalog(catalog[0])
        self.schema = schema or spark.catalog.currentDatabase()

    def disconnect(self) -> None:
        self._spark.client.release_session()
        self._spark.client.close()

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        client = self._spark.client
        plan = self._spark.sql(sql)._plan.to_proto(client)
        for part in client.to_table_as_iterator(plan, {}):
            yield from part.to_batches() if isinstance(part, pa.Table) else ()

    def cancel(self) -> None:
        self._spark.interruptAll()

    def reason(self, error: Exception) -> str:
        return str(error).partition("\n\nJVM stacktrace")[0]

    def schemas(self) -> list[str]:
        return [name.strip("`") for (name,) in self.rows("SHOW SCHEMAS")]

    def objects(self, schema: str) -> dict[str, str]:
        listed = self.call(lambda: self._spark.catalog.listTables(self.quote(schema)))
        own = (one for one in listed if not one.isTemporary)
        return {one.name: "view" if one.tableType == "VIEW" else "table" for one in own}

    def table(self, schema: str, name: str) -> Relation[Attribute]:
        table = f"{self.quote(schema)}.{self.quote(name)}"

        def version() -> tuple[str, str] | None:
            found = self.rows(f"DESCRIBE HISTORY {table} LIMIT 1")  # of a Delta table
            return next(((f"VERSION AS OF {int(n)}", f"version {n}") for n, *_ in found), None)

        return self.pinned(table, version)

    def native_columns(self, relation: str) -> list[tuple[str, str]]:
        fields = self.call(lambda: self._spark.sql(f"SELECT * FROM {relation}").schema.fields)
        # Spark gives a char(n) as a string, and notes what it was.
        declared = "__CHAR_VARCHAR_TYPE_STRING"
        return [(f.name, f.metadata.get(declared) or f.dataType.simpleString()) for f in fields]

    def form(self, native: str) -> Form:
        return form_of(native)

    def word(self, x: str) -> str:
        return f"lpad(hex({x}), 16, '0')"

    def length(self, x: str) -> str:
        return f"right(lpad(hex({x}), 8, '0'), 8)"

    def body(self, x: str) -> str:
        return f"coalesce(hex({x}), '')"

    def long_value(self, x: str) -> str:
        return f"CAST(sha2({x}, 256) AS binary)"

    def joined(self, rows: str, totals: list[str], keys: list[str], cells: list[str]) -> str:
        every = f"sort_array(collect_list(struct({', '.join([*keys, *cells])}))) AS every"
        grouped = f"SELECT {', '.join(totals)}, {every} FROM {rows} GROUP BY recon_range"
        key = ", ".join(f"every.{name}" for name in keys)
        lanes = ", ".join(f"array_join(every.{cell}, '') AS {cell}_lane" for cell in cells)
        before, after = (f"slice(arrays_zip({key}), {start}, n - 1)" for start in (1, 2))
        distinct = f"1 + size(filter(zip_with({before}, {after}, (a, b) -> a <> b), x -> x))"
        return f"SELECT *, {distinct} AS distinct_keys, {lanes}\nFROM ({grouped})"

    def digest(self, lane: str) -> str:
        return f"sha2(unhex({lane}), 256)"

    def numbers(self, count: int) -> str:
        return f"SELECT id AS m FROM range({count})"

    def divided(self, x: str, divisor: int) -> str:
        return f"({x}) DIV {divisor}"
