"""The table by which a rule keeps state for each series or category."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from saol_es.reducer.compiler import growth
from saol_es.reducer.compiler.structs import Place, Shape, part
from saol_es.reducer.rules.keys import UNKNOWN, Keys

FIELD = part(Keys)


def shape_with(keys):
    return Shape(0, 0, 1, 1, keys=keys)


@given(st.lists(st.integers(0, 40) | st.integers(0, 2**52 - 1), max_size=60))
def test_keys_are_numbered_in_order_of_arrival_however_the_table_grows(arrivals):
    shape, numbers = shape_with(0), {}
    cells = np.zeros(FIELD.size(shape))
    for key in map(float, arrivals):
        table = Keys(Place(cells, 0, shape))
        assert table.find(key) == numbers.get(key, UNKNOWN)
        if key not in numbers and not table.room():
            assert table.add(key) == UNKNOWN
            larger = shape_with(max(2 * shape.keys, 2))
            moved = np.zeros(FIELD.size(larger))
            growth.move(FIELD, cells, shape, moved, larger)
            cells, shape = moved, larger
        assert Keys(Place(cells, 0, shape)).add(key) == numbers.setdefault(key, len(numbers))
