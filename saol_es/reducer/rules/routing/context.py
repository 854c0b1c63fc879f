"""Reading a round's features: numbers become the regression's terms, and categories find their offsets."""

from saol_es.model.limits import MAX_CATEGORIES, MAX_FEATURES
from saol_es.model.names import LEAST_CATEGORY
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.structs import Array, Shape, Struct, array, integer, number, part, per_column
from saol_es.reducer.portable import flushed, is_present
from saol_es.reducer.records import Pair, PairedRecord
from saol_es.reducer.rules.keys import KEY_LIMIT, UNKNOWN, Keys
from saol_es.reducer.rules.routing.regression import TERMS_PER_FEATURE
from saol_es.reducer.rules.routing.spread import Spread

# About the mean size of a normal feature's score.
_USUAL_SIZE = 0.7
# A value further out than this many deviations stretches the scale no further.
_REACH = 8.0
_RECENT_ROUNDS = 32.0


def per_feature(shape: Shape) -> int:
    return shape.features


class Places(Struct):
    """Numbers the columns of one kind, as they are met."""

    count = integer()
    # One more than each column's number, or 0.
    numbers = array(integer(), per_column)

    def find(self, column: int, room: int) -> int:
        return self.numbers[column] - 1 if 0 < self.numbers[column] <= room else UNKNOWN

    def add(self, column: int, room: int) -> int:
        if not self.numbers[column]:
            self.count += 1
            self.numbers[column] = self.count
        return self.find(column, room)


class Feature(Struct):
    spread = part(Spread)
    # The mean of its recent scores.
    recent = number()


@step
def _is_number(pair: Pair) -> bool:
    return not is_present(pair.share) and pair.feedback < LEAST_CATEGORY


@step
def _is_category(pair: Pair) -> bool:
    return pair.feedback >= LEAST_CATEGORY


@step
def _key(pair: Pair) -> float:
    return (pair.feedback / LEAST_CATEGORY - 1.0) * KEY_LIMIT


class Context(Struct):
    places = part(Places)
    features = array(part(Feature), per_feature)
    categories = part(Keys)

    def features_with(self, record: PairedRecord) -> int:
        """How many numeric features are used, with those that are new in this round."""
        count = self.places.count
        for column in range(len(record.pairs)):
            count += _is_number(record.pairs[column]) and not self.places.numbers[column]
        return min(count, MAX_FEATURES)

    def lacks_keys(self, record: PairedRecord) -> bool:
        new = 0
        for column in range(len(record.pairs)):
            new += _is_category(record.pairs[column]) and self.category(record.pairs[column]) == UNKNOWN
        return new > self.categories.room() and self.shape.keys < MAX_CATEGORIES

    def category(self, pair: Pair) -> int:
        return self.categories.find(_key(pair)) if _is_category(pair) else UNKNOWN

    def take_in(self, record: PairedRecord) -> None:
        for column, pair in enumerate(record.pairs):
            if _is_category(pair):
                self.categories.add(_key(pair))
            elif _is_number(pair) and self.places.add(column, len(self.features)) != UNKNOWN:
                feature = self.features[self.places.find(column, len(self.features))]
                feature.spread.include(pair.feedback, _REACH * feature.spread.deviation())
                change = feature.spread.score(pair.feedback) - feature.recent
                feature.recent = flushed(feature.recent + change / _RECENT_ROUNDS)

    def recall(self, recent: Array[float]) -> None:
        for place in range(len(recent)):
            recent[place] = self.features[place].recent

    def write_terms(self, record: PairedRecord, recent: Array[float], terms: Array[float]) -> None:
        """Each number gives its score, the size of that, and its recent mean. An absent one gives zeros."""
        for term in range(len(terms)):
            terms[term] = 0.0 if term else 1.0
        for column in range(len(record.pairs)):
            pair, place = record.pairs[column], self.places.find(column, len(self.features))
            if place != UNKNOWN and _is_number(pair):
                score, first = self.features[place].spread.score(pair.feedback), 1 + TERMS_PER_FEATURE * place
                terms[first], terms[first + 1], terms[first + 2] = (
                    score,
                    abs(score) - _USUAL_SIZE,
                    recent[place],
                )
