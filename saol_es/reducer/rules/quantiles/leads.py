"""Revision 2's scale, for forecasts that look several steps ahead.

The longest horizons have the largest errors, and are the last to have outcomes. So each horizon borrows
from the others through one power law. And since they share their outcomes, many rounds are little evidence.
"""

from typing import Any

from saol_es.reducer.compiler.lanes import lane, larger, smaller, spread
from saol_es.reducer.compiler.structs import Struct, number, part
from saol_es.reducer.portable import clip, exp, flushed, log_of
from saol_es.reducer.rules.quantiles.levels import running_mean
from saol_es.reducer.rules.quantiles.scale import LONG_MEMORY, Outlook, Scale
from saol_es.reducer.rules.quantiles.seasons import END_OF_TIME

# Leads further apart than this many times are told apart only by their horizons' factors.
_WIDEST_RATIO = 1_024.0
# The first power is a random walk's, and counts as this much evidence.
_FIRST_POWER, _PRIOR_EVIDENCE = 0.5, 16.0


class LeadOutlook(Outlook):
    # The logarithm of the round's lead over the shortest.
    log_lead = number()
    # How many forecasts of the same lead span its own, and so err with it.
    overlap = number()


class Leads(Struct):
    """How far ahead rounds look, and how many of them forecast each time."""

    shortest = number(END_OF_TIME)
    longest = number()
    rounds = number()
    furthest_time = number(-END_OF_TIME)
    times = number()
    rounds_per_time = number(1.0)

    def advance(self, time: float, lead: float) -> None:
        if not lead > 0.0:
            return
        self.shortest, self.longest = smaller(lead, self.shortest), larger(lead, self.longest)
        self.rounds += 1.0
        if time > self.furthest_time:
            self.furthest_time = time
            self.times += 1.0
            self.rounds_per_time = self.rounds / self.times


class Growth(Struct):
    """The power of the lead with which errors grow: the slope of a regression of surprises on `log_lead`."""

    power = number(_FIRST_POWER)
    count = number()
    mean_log_lead = number()
    evidence = number(_PRIOR_EVIDENCE)

    def learn(self, log_lead: float, surprise: float) -> None:
        self.count += 1.0
        self.mean_log_lead = flushed(running_mean(self.mean_log_lead, log_lead, self.count, LONG_MEMORY))
        offset = flushed(log_lead - self.mean_log_lead)
        self.evidence = smaller(self.evidence + offset * offset, LONG_MEMORY)
        self.power = clip(self.power + surprise * offset / self.evidence, 0.0, 1.5)


class ScaleByLead(Scale):
    """Where rounds have no issue times, or all have one lead, this is the plain scale."""

    outlook_type = LeadOutlook

    leads = part(Leads)
    growth = part(Growth)

    def note_time(self, record: Any) -> None:
        self.calendar.advance(record.local_time())
        self.leads.advance(record.time, record.time - record.issued)

    def allow_for_lead(self, outlook: Any, record: Any) -> None:
        lead, gap = record.time - record.issued, self.calendar.shortest_gap
        outlook.log_lead = log_of(clip(lead / larger(self.leads.shortest, gap), 1.0, _WIDEST_RATIO))
        outlook.overlap = clip(lead / gap, 1.0, self.repeats())
        outlook.age *= outlook.overlap

    def stretch(self, outlook: Any) -> float:
        return lane(exp(spread(self.growth.power * outlook.log_lead)), 0)

    def repeats(self) -> float:
        """Times that come out of order look like repeats, so there are no more than the leads allow."""
        steps = self.leads.longest / self.calendar.shortest_gap
        return larger(smaller(self.leads.rounds_per_time, steps), 1.0)

    def evidence(self, outlook: Any) -> float:
        """Half of the outcomes that do not overlap, as the centre was fitted to the same ones."""
        return float(0.5 * self.outcomes / (self.repeats() * outlook.overlap))

    def learn_lead(self, outlook: Any, surprise: float) -> float:
        self.growth.learn(outlook.log_lead, surprise)
        return float(1.0 / outlook.overlap)
