"""The hashes of ids are stored, so no compiler may change them."""

from hypothesis import given
from hypothesis import strategies as st

from saol_es.history.ids import hashes_of


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), min_size=1))
def test_the_compiled_hash_wraps_as_exact_arithmetic_does(ids):
    expected = []
    for text in ids:
        value = 0
        for byte in text.encode():
            value = (value ^ 2 * byte) * 0x1E3779B97F4A7C15 % 2**63 | 1
        expected.append(value)
    assert hashes_of(ids).tolist() == expected
