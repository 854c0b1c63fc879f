"""A hub's file has the columns, types, levels and values that the hub's configuration asks for."""

import csv
import json
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from workbench import saol

import saol_es
from saol_es import InputError

DAYS = [str(date(2024, 1, 6) + timedelta(weeks=week)) for week in range(8)]
LEVELS = {"wk cases": [0.1, 0.5, 0.9], "wk share": [0.25, 0.5, 0.75]}
NAME = f"{DAYS[3]}-our-blend"
COLUMNS = ["reference_date", "target", "horizon", "location", "target_end_date"]
OUTPUTS = ["output_type", "output_type_id", "value"]


def model_task(target, value, levels=None, **columns):
    values = dict(zip(COLUMNS, [DAYS[:5], [target], [1, 2], ["01", "US"], DAYS], strict=True))
    ids = {name: {"required": None, "optional": some} for name, some in values.items()} | columns
    return {
        "task_ids": {name: entry for name, entry in ids.items() if entry},
        "output_type": {
            "quantile": {"output_type_id": {"required": levels or LEVELS[target]}, "value": value}
        },
        "target_metadata": [{"is_step_ahead": True, "time_unit": "week"}],
    }


def write_config(folder, *tasks, **more):
    hub_round = {"round_id_from_variable": True, "round_id": "reference_date", "model_tasks": tasks}
    (folder / "hub-config").mkdir()
    (folder / "hub-config" / "tasks.json").write_text(json.dumps({"rounds": [hub_round], **more}))
    return folder


def both(**changes):
    return (
        model_task("wk cases", {"type": "integer", "minimum": 0}, **changes),
        model_task("wk share", {"type": "double", "minimum": 0, "maximum": 20.5}, **changes),
    )


def ingested(folder, targets=tuple(LEVELS), columns=COLUMNS, without=None, **options):
    for team, shift in ("a-one", 0.3), ("b-two", 2.4):
        (folder / "model-output" / team).mkdir(parents=True)
        for week, day in enumerate(DAYS[:5]):
            with (folder / "model-output" / team / f"{day}-{team}.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, columns + OUTPUTS, extrasaction="ignore")
                writer.writeheader()
                writer.writerows(
                    dict(zip(COLUMNS, [day, target, horizon, place, DAYS[week + horizon]], strict=True))
                    | dict(zip(OUTPUTS, ["quantile", level, shift + 30 * level], strict=True))
                    for target in targets
                    for place in ("01", "US")
                    for horizon in (1, 2)
                    for level in LEVELS[target]
                    if (place, horizon) != without
                )
    with saol_es.open(folder / "log") as ledger:
        ledger.ingest(folder / "model-output", **options)
    return folder / "log"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return ingested(tmp_path_factory.mktemp("teams"))


def by_target(table, column):
    rows = table.to_pylist()
    return {target: sorted({row[column] for row in rows if row["target"] == target}) for target in LEVELS}


def test_a_file_inside_a_hub_has_its_columns_types_levels_and_values(log, tmp_path):
    change = {"output_type_id": {"required": ["up", "down"]}, "value": {"type": "double"}}
    write_config(tmp_path, *both(), model_task("change", {}, [0.5]) | {"output_type": {"pmf": change}})
    (folder := tmp_path / "model-output" / "our-blend").mkdir(parents=True)
    saol_es.export(log, folder / f"{NAME}.parquet", hub=True)
    table = pq.read_table(folder / f"{NAME}.parquet")
    types = [
        pa.date32(),
        pa.string(),
        pa.int32(),
        pa.string(),
        pa.date32(),
        pa.string(),
        pa.string(),
        pa.float64(),
    ]
    assert table.schema == pa.schema(zip(COLUMNS + OUTPUTS, types, strict=True))
    assert by_target(table, "output_type_id") == {name: list(map(str, own)) for name, own in LEVELS.items()}
    assert by_target(table, "value") == {
        "wk cases": [4, 16, 28],
        "wk share": pytest.approx([8.85, 16.35, 20.5]),
    }
    assert len(table) == 24


@pytest.mark.parametrize(("declared", "kind"), [("auto", pa.float64()), ("character", pa.string())])
def test_a_hub_of_counts_gets_whole_numbers_and_the_type_of_level_that_it_declares(tmp_path, declared, kind):
    log = ingested(tmp_path, ["wk cases"])
    write_config(tmp_path, both()[0], output_type_id_datatype=declared)
    saol_es.export(log, out := tmp_path / f"{NAME}.parquet", hub=True)
    assert pq.read_schema(out).types[-2:] == [kind, pa.int32()]


def test_the_command_takes_a_hub_from_elsewhere_and_writes_only_its_columns(log, tmp_path):
    (hub := tmp_path / "hub").mkdir()
    write_config(hub, *both(target_end_date=None, unit={"required": ["+65"]}))
    saol("export", log, out := tmp_path / f"{NAME}.csv", "--hub", "--hub-config", hub)
    assert out.read_text().splitlines()[:2] == [
        "reference_date,target,horizon,location,unit,output_type,output_type_id,value",
        f"{DAYS[3]},wk cases,1,01,+65,quantile,0.1,4",
    ]


def test_columns_that_the_log_did_not_keep_are_worked_out(tmp_path):
    log = ingested(tmp_path, ["wk cases"], stream="location")
    saol_es.export(log, out := tmp_path / f"{NAME}.csv", hub_config=write_config(tmp_path, both()[0]))
    assert f"{DAYS[3]},wk cases,2,US,{DAYS[5]},quantile,0.9,28" in out.read_text().splitlines()


def test_with_no_configuration_levels_are_text_and_each_target_has_its_own(log, tmp_path):
    saol_es.export(log, out := tmp_path / f"{NAME}.parquet", hub=True)
    table = pq.read_table(out)
    assert sorted(table.column_names) == sorted(COLUMNS + OUTPUTS)
    assert by_target(table, "output_type_id") == {name: list(map(str, own)) for name, own in LEVELS.items()}


def test_a_stream_that_is_exported_alone_still_has_only_its_own_levels(log, tmp_path):
    saol_es.export(log, out := tmp_path / "one.parquet", hub=True, stream="US/wk share/1")
    assert by_target(pq.read_table(out), "output_type_id")["wk share"] == ["0.25", "0.5", "0.75"]


def test_with_no_configuration_a_hub_of_horizons_gains_no_column(tmp_path):
    written = saol_es.export(ingested(tmp_path, columns=COLUMNS[:-1]), tmp_path / f"{NAME}.csv", hub=True)
    assert sorted(written.columns) == sorted(COLUMNS[:-1] + OUTPUTS)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"levels": [0.5, 0.99]}, r"requires the levels \[0.99\]"),
        ({"location": {"optional": ["US"]}}, "takes no location '01'"),
        ({"location": {"required": ["01", "02", "US"]}}, "requires a forecast with .*location=02"),
        ({"location": None}, "do not tell all these rounds apart"),
        ({"age": {"optional": ["young", "old"]}}, "does not say its age"),
        ({"reference_date": {"optional": DAYS[:2]}}, "has no round"),
        ({"horizon": 3}, "is not a hub's tasks.json"),
    ],
)
def test_what_the_hub_would_refuse_is_not_written(log, tmp_path, changes, cause):
    write_config(tmp_path, *both(**changes))
    with pytest.raises(InputError, match=cause):
        saol_es.export(log, tmp_path / f"{NAME}.csv", hub=True)
    assert [path.name for path in tmp_path.iterdir()] == ["hub-config"]


def test_a_required_horizon_is_needed_at_every_location_and_a_required_task_cannot_be_left_out(tmp_path):
    log, out = ingested(tmp_path, ["wk cases"], without=("US", 2)), tmp_path / f"{NAME}.csv"
    share = both(horizon={"required": [1]}, location={"required": ["US"]})[1]
    share["task_ids"]["target"] = {"required": ["wk share"]}
    hubs = {
        "horizon=2  location=US": both(horizon={"required": [1, 2]}),
        "target=wk share": (both()[0], share),
    }
    for number, (lacking, tasks) in enumerate(hubs.items()):
        (hub := tmp_path / str(number)).mkdir()
        with pytest.raises(InputError, match=f"requires a forecast with .*{lacking}"):
            saol_es.export(log, out, hub_config=write_config(hub, *tasks))
    write_config(tmp_path, *both(horizon={"required": [1], "optional": [2]}))
    assert saol_es.export(log, out, hub=True).rows == 9
