"""Ctrl-C can land on any line. Whichever it is, nothing acknowledged is lost or counted twice."""

import linecache
import sys
from contextlib import contextmanager, suppress

import pytest
from workbench import forecasts, hashes

import saol_es
from saol_es.ledger import Decide, Observe

AB = {"e0": 1.0, "e1": 3.0}
BULK = forecasts(300, ids=True, times=True)


class Interrupter:
    def __init__(self, countdown):
        self.countdown = countdown

    def __call__(self, frame, event, _):
        if not any(part in frame.f_code.co_filename for part in ("writing", "ledger", "sqlite.py")):
            return None
        text = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        # Python takes no signal on these lines, so neither does this.
        if event == "line" and not text.lstrip().startswith(("with ", "try:", "except ", "return")):
            self.countdown -= 1
            if self.countdown == 0:
                raise KeyboardInterrupt
        return self


@contextmanager
def interrupted_at(line):
    interrupter = Interrupter(line)
    sys.settrace(interrupter)
    try:
        with suppress(KeyboardInterrupt):
            yield interrupter
    finally:
        sys.settrace(None)


CALLS = {
    "short way": lambda ledger: [ledger.decide(AB, id=f"s{n}", time="2030-01-01") for n in range(3)],
    "long way": lambda ledger: ledger.decide_many(
        [AB, {"new": 1.0}], ids=["m1", "m2"], times=["2030-01-01"] * 2
    ),
    "batch on the fast path": lambda ledger: ledger.decide_many([AB] * 2, ids="fg", times=["2030-01-01"] * 2),
    "calls together": lambda ledger: ledger.call_together(
        [Decide(AB, "t1", "2030-01-01"), Observe("r1", 2.0), Decide(AB, "t2", "2030-01-01")]
    ),
    "change": lambda ledger: ledger.change(delay=2),
    "ingest": lambda ledger: ledger.ingest(BULK, arrival_order=True),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("is_file", [False, True])
def test_a_call_may_be_interrupted_anywhere_and_made_again(tmp_path, call, is_file):
    def run(line):
        with saol_es.open(tmp_path / f"log{line}" if is_file else ":memory:") as ledger:
            for number in range(9):
                ledger.decide(AB, id=f"r{number}", time="2020-01-01")
            with interrupted_at(line) as interrupter:
                CALLS[call](ledger)
            ledger.snapshot()
            CALLS[call](ledger)
            ledger.observe("r8", 2.0)
            return interrupter.countdown, (saol_es.verify(ledger).head, hashes(ledger))

    uncounted, expected = run(0)
    lines = -uncounted
    assert lines > 100
    for line in range(1, lines, max(23, lines // 40) if is_file else max(7, lines // 120)):
        assert run(line)[1] == expected, line
