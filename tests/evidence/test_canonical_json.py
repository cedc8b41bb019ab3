import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from recon_assets.support.hashes import canonical

TEXTS = st.text() | st.text('\x00\x1f\x7f\u2028\ue000\uffff\U00010000\U0001f600"\\/')
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(1 - 2**53, 2**53 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    TEXTS,
)


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)))
def test_canonical_json_is_that_of_the_standards_library(content):
    assert canonical(content) == rfc8785.dumps(content)


def test_keys_are_in_the_order_of_their_utf_16():
    assert (
        canonical({"\ue000": 1.0, "\U00010000": 1e-7}).decode() == '{"\U00010000":1e-7,"\ue000":1}'
    )


@pytest.mark.parametrize("number", [2**53, -(2**53), float("nan"), float("inf")])
def test_a_number_that_the_standard_cannot_hold_is_refused(number):
    with pytest.raises(rfc8785.CanonicalizationError):
        canonical([number])
