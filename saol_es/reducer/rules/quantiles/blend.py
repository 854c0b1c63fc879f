"""The paper's reduction over eight candidates, with an interval that starts at every round."""

from saol_es.reducer.compiler.lanes import WIDTH, Lanes, spread, total
from saol_es.reducer.compiler.structs import Struct, array, lanes, number

# The rates are 1/2, 1/8, 1/32 and so on. A rate of 1/sqrt(L) suits intervals of L rounds.
RATES = 8


class Stakes(Struct):
    """What each candidate has put on one round, at each rate."""

    by_rate = array(lanes(), RATES)

    def shares(self) -> Lanes:
        stakes = spread(0.0)
        for at_rate in self.by_rate:
            stakes += at_rate
        return stakes * (1.0 / total(stakes))


class Blend(Struct):
    """Each weight is multiplied by 1 + rate * regret, as in the paper's Equation 2.

    It is done in two steps: the stake, rate * weight, is taken out when deciding, and comes back times
    1 + regret. So no weight is made or lost however late outcomes come, and none turns negative.
    """

    weights = array(lanes(), RATES)
    rounds = number()

    def stake(self, stakes: Stakes) -> None:
        self.rounds += 1.0
        newcomer, rate = 1.0 / (RATES * WIDTH * self.rounds), 0.5
        for index in range(RATES):
            weights = self.weights[index] + newcomer
            stakes.by_rate[index] = rate * weights
            self.weights[index] = weights - rate * weights
            rate *= 0.25

    def pay(self, stakes: Stakes, regrets: Lanes) -> None:
        """Regrets lie in [-1, 1], and their mean under the stakes is 0."""
        for index in range(RATES):
            self.weights[index] += stakes.by_rate[index] * (1.0 + regrets)
