"""A quick regression of the error on the experts' deviations, whose weights may take any sign.

Convex weights cannot lean away from an expert, or follow one further than it goes. This can.
"""

from saol_es.reducer.compiler.lanes import larger
from saol_es.reducer.compiler.structs import Struct, array, number, per_column, present
from saol_es.reducer.rules.forecast_shared.forecasts import Deviations
from saol_es.reducer.rules.forecast_shared.moments import LEAST_SQUARE

_STEP = 1 / 8
_KEPT = 127 / 128
_POWER_RATE = 1 / 64


class Leaning(Struct):
    # The recent mean of the squared deviations and error, summed.
    power = number()
    weights = array(number(), per_column)

    def learn(self, forecasts: Deviations, error: float, rounds: int) -> None:
        """One step of leaky normalised LMS, as the last of so many `rounds`."""
        squares, lean = 0.0, 0.0
        for column, deviation in present(forecasts.deviations):
            squares += deviation * deviation
            lean += self.weights[column] * deviation
        rate = larger(1.0 / rounds, _POWER_RATE)
        self.power = larger(self.power + rate * (squares + error * error - self.power), LEAST_SQUARE)
        forecasts.teach_lean(self.weights, _KEPT, _STEP * (error - lean) / (self.power + squares))
