import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from recon_assets.canonical.batch import sort_order

TAILS = st.lists(st.sampled_from([b"\0", b"a", b"\xff", b"aaaaaaa"]), max_size=4).map(b"".join)


@given(
    st.binary(max_size=9), st.lists(st.tuples(TAILS, st.integers(-2, 2)), min_size=1), st.booleans()
)
def test_rows_sort_as_their_bytes_and_numbers_do(prefix, some, numbers_first):
    rows = [(b"", 0), *((prefix + tail, n) for tail, n in some * 64)]
    texts, numbers = zip(*rows, strict=True)
    table = pa.table({"a": pa.array(texts, pa.large_binary()), "b": numbers}).slice(1)
    table = table.select([1, 0]) if numbers_first else table
    listed = [tuple(row.values()) for row in table.to_pylist()]
    assert [listed[place] for place in sort_order(table)] == sorted(listed)
