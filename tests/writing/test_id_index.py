"""The index of ids, against a dictionary, as it spills to disk."""

from itertools import pairwise

import numpy as np
import pytest
from workbench import forecasts, hashes, hashes_of

import saol_es
from saol_es.history.ids import hashes_of as hashes_of_ids
from saol_es.writing.commit import id_index, older_ids


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(id_index, "_MOST_IN_MEMORY", 256)
    monkeypatch.setattr(id_index, "_MOST_FILTER_WORDS", 512)
    for name, size in (("_PAGE_ENTRIES", 8), ("_PAGES_PER_READ", 4), ("_ENTRIES_PER_PART", 300)):
        monkeypatch.setattr(older_ids, name, size)


def hashed(names):
    return hashes_of_ids(names)


def test_every_id_is_found_and_no_other_in_bounded_memory(small_memory):
    dice, index = np.random.default_rng(0), id_index.IdIndex()
    names = [
        f"request-{number}" if number % 7 and not 900 < number < 1500 else "" for number in range(20_000)
    ]
    cuts = [0, *np.sort(dice.choice(len(names), 150)).tolist(), len(names)]
    for part, (start, stop) in enumerate(pairwise(cuts)):
        if part % 5:
            index.extend(hashed(names[start:stop]))
        for name in names[start:stop] if part % 5 == 0 else ():
            if not index.claim(name.encode() + b"\0"):
                index.extend(hashed([name]))
    rounds = {name: number for number, name in enumerate(names, 1) if name}
    for count in (1, 30, len(rounds)):
        wanted = dice.choice(list(rounds), count, replace=False).tolist()
        found = index.rounds_like(hashed([*wanted, *(f"other-{number}" for number in range(count))]))
        assert sorted(found) == sorted(rounds[name] for name in wanted)
    assert not any(index.claim(name.encode() + b"\0") for name in list(rounds)[::50])
    assert index.nbytes <= 256 * 16 + 512 * 8


def test_ids_on_disk_are_still_repeats_and_still_take_outcomes(small_memory):
    table = forecasts(3000, ids=True)
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table)
        assert ledger.ingest(table.take([2900, 5, 1200])).repeats == 3
        assert hashes(ledger) == hashes_of(table)
        ledger.correct("r0-5", 1.0)
        assert saol_es.explain(ledger, "r0-5").round == 6


def test_a_panel_whose_index_has_spilled_knows_all_its_rounds(small_memory):
    rows = np.arange(3000)
    table = forecasts(len(rows)).append_column("series", [[f"s{number}" for number in rows % 100]])
    table = table.append_column("time", [np.datetime64("2024-01-01") + rows // 100])
    with saol_es.open(":memory:") as ledger:
        assert [ledger.ingest(some).repeats for some in (table, table.take(rows[::3]))] == [0, 1000]
