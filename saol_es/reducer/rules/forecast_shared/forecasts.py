"""One round's forecasts, seen as their average and each one's deviation from it."""

from saol_es.reducer.compiler.lanes import larger
from saol_es.reducer.compiler.structs import Array, Field, Struct, integer, number, present
from saol_es.reducer.portable import flushed, gap


class Deviations(Struct):
    count = integer()
    lowest = number()
    highest = number()
    average = number()
    # The mean distance from the average.
    spread = number()
    # Each forecast, and in the end its deviation from the average. ABSENT where there is none to use.
    # A revision declares it after the fields that it adds.
    deviations: Field[Array[float]]

    def subtract_average(self) -> float:
        """Return the sum of the squared deviations."""
        average, summed, squares = self.average, 0.0, 0.0
        for column, forecast in present(self.deviations):
            deviation = self.deviations[column] = gap(forecast, average)
            summed, squares = summed + abs(deviation), squares + deviation * deviation
        self.spread = summed / self.count
        return squares

    def miss(self, outcome: float) -> float:
        """The distance from the outcome to the worst forecast."""
        return flushed(larger(outcome - self.lowest, self.highest - outcome))

    def lean(self, weights: Array[float]) -> float:
        """What a regression on the deviations predicts."""
        summed = 0.0
        for column, deviation in present(self.deviations):
            summed += weights[column] * deviation
        return flushed(summed)

    def teach_lean(self, weights: Array[float], kept: float, step: float) -> None:
        """Shrink that regression's weights, and move them along the deviations."""
        for column, deviation in present(self.deviations):
            weights[column] = flushed(kept * weights[column] + step * deviation)
