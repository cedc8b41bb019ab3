"""Reads a pandas RangeIndex, which is stored in a Parquet file's footer and not as a column."""

import json

import numpy as np
import pyarrow as pa

from recon_assets.engines.files.file import File
from recon_assets.engines.files.parquet.part import ParquetPart
from recon_assets.support.errors import InconclusiveError


def range_indexes(part: ParquetPart) -> dict[str, range]:
    """Return each RangeIndex that has a name.

    An index whose length is not the number of rows is stale, and is ignored, as pandas does.
    """
    try:
        listed = json.loads((part.schema.metadata or {})[b"pandas"])["index_columns"]
        indexes = {
            str(one["name"]): range(one["start"], one["stop"], one["step"])
            for one in listed
            if isinstance(one, dict) and one["kind"] == "range" and one["name"] is not None
        }
        return {n: index for n, index in indexes.items() if len(index) == part.metadata.num_rows}
    except (LookupError, ValueError, TypeError, OverflowError):  # not written by pandas
        return {}


def index_column(file: File, name: str, index: range, stored: pa.Array | None) -> pa.Array:
    """Return the values of a RangeIndex as a column.

    `set_index(drop=False)` also stores a column of the same name, which must agree with the index.
    """
    if stored is None:
        return pa.array(index.start + index.step * np.arange(len(index), dtype=np.int64))
    if stored.to_pylist() != list(index):
        raise InconclusiveError(
            "index_conflict",
            f"{file} has a column and a pandas index that are both named {name!r}, and they "
            "differ. Rename one, or write it with index=False.",
        )
    return stored
