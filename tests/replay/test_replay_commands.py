import json

import pytest
from example_logs import RULES, live_log
from typer.testing import CliRunner

import saol_es
from saol_es.cli import _application


@pytest.fixture(scope="module")
def saol():
    application = _application()

    def run(*arguments, input=None):
        done = CliRunner().invoke(application, list(map(str, arguments)), input, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run


@pytest.mark.parametrize("rule", ["forecast", "experts", "classification", "convex"])
def test_the_commands_run_beside_a_live_writer(saol, tmp_path, rule):
    log, copy = tmp_path / "log.saol", tmp_path / "copy.saol"
    ledger, decisions = live_log(log, rounds=12, **RULES[rule])
    with ledger:
        status = saol_es.status(ledger)
        assert saol("explain", log, "r12", "--json")["decision"] == decisions[-1].value
        assert "the same as recorded" in saol("explain", log, 12)
        assert saol("replay", log, "--json")["state"] == status.state
        assert status.head in saol("replay", log, "--at", 12)
        delay = "assumed" if rule == "forecast" else 0
        assert f"delay {delay} -> 2" in saol("replay", log, "--delay", 2, "--workers", 2)
        assert len(saol("export", log, "-", "--weights", "--from", 3).splitlines()) == 11
        events = saol("export", log, "-", "--events")
        assert saol("import", copy, "-", "--json", input=events)["head"] == status.head


def test_reading_leaves_a_copy_and_its_folder_as_they_were(saol, tmp_path):
    (folder := tmp_path / "archive").mkdir()
    live_log(log := folder / "log.saol", rounds=12)[0].close()
    before = {path: path.read_bytes() for path in folder.iterdir()}
    log.chmod(0o444)
    saol("explain", log, 5)
    saol("export", log, tmp_path / "out.parquet", "--weights")
    saved = saol("replay", log, "--ignore", "b", "--save", tmp_path / "new.saol", "--json")
    assert saved["saved_head"] == saol_es.status(tmp_path / "new.saol").head
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_status_of_a_live_router_assumes_no_timing():
    with saol_es.open(":memory:", problem="bandit") as ledger:
        ledger.observe(ledger.decide(["small", "large"]), 0.1)
        assert saol_es.status(ledger).timing.startswith("live")
