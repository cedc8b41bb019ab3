from pathlib import Path

import pytest

from tests.command import diff


@pytest.mark.parametrize("report", ["report.md", "report.html"])
def test_a_pass_names_the_only_measures_that_were_compared(stores, report):
    table = stores.parquet.create("g int, v int", "(1, 1)")
    flags = "--mode", "aggregate", "--group-by", "g", "--measures", "max(v)", "--report", report
    assert "of totals by g (max(v))" in diff(table, table, *flags, as_json=False).stdout
    assert "max(v)" in Path(report).read_text().partition("measures")[2]
