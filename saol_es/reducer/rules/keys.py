"""Numbering the series or categories that a rule has met, so that it can keep state for each."""

from saol_es.model.names import KEY_BITS
from saol_es.reducer.arrays import fill
from saol_es.reducer.compiler.structs import Struct, array, integer, number, per_key

UNKNOWN = -1
KEY_LIMIT = float(1 << KEY_BITS)


class Keys(Struct):
    """A hash table from keys, which are whole numbers and hashes already, to their order of arrival."""

    count = integer()
    # The capacity for which `places` was filled. A state grows by copying cells, which leaves it out of date.
    indexed = integer()
    values = array(number(), per_key)
    # One more than a key's number, or 0 where a place is free.
    places = array(integer(), lambda shape: 2 * shape.keys)

    def room(self) -> int:
        return len(self.values) - self.count

    def find(self, key: float) -> int:
        """The key's number, which is safe as an index into an array `per_key`, or UNKNOWN."""
        if self.indexed != len(self.values):
            self.index_again()
        found = self.places[self.place_for(key)] - 1 if len(self.values) else UNKNOWN
        return found if 0 <= found < len(self.values) else UNKNOWN

    def add(self, key: float) -> int:
        """The key's number, which is the next one if it is new. With no room for that, it is UNKNOWN."""
        found = self.find(key)
        if found == UNKNOWN and 0 <= self.count < len(self.values):
            found, self.count = self.count, self.count + 1
            self.values[found], self.places[self.place_for(key)] = key, self.count
        return found

    def place_for(self, key: float) -> int:
        """Where the key is, or else the free place where it belongs."""
        place = (int(key) if 0.0 <= key < KEY_LIMIT else 0) % len(self.places)
        for _ in range(len(self.values)):
            found = self.places[place] - 1
            if not 0 <= found < len(self.values) or self.values[found] == key:
                break
            place = place + 1 if place + 1 < len(self.places) else 0
        return place

    def index_again(self) -> None:
        self.indexed = len(self.values)
        fill(self.places, 0)
        for found in range(min(self.count, len(self.values))):
            self.places[self.place_for(self.values[found])] = found + 1
