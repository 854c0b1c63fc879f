"""Outcomes that wait for their decisions."""

import pytest

from saol_es.storage.sealed import PARKED, unpack_note
from saol_es.writing.matching.parking import Parked, parked_note


@pytest.mark.parametrize("fields", [("a", 1.5, False), ("a", 1.5, True, 7.0), (3.0, 1.5, False, None, 9.0)])
def test_a_note_has_only_the_fields_in_use_so_that_earlier_releases_can_read_it(fields):
    assert unpack_note((PARKED, "s"), parked_note("s", [Parked(*fields)])) == (fields,)
