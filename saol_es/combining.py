"""Combining in one call: learn from past forecasts in a log in memory, then decide the future's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import fields_dict

from saol_es.inputs import Dialect, Roles
from saol_es.ledger import Ledger
from saol_es.ledger import open as open_log
from saol_es.model.errors import InputError
from saol_es.model.names import GivenNames
from saol_es.model.setting_values import SettingOptions
from saol_es.model.zones import Zone
from saol_es.storage import MEMORY
from saol_es.writing.live.future import library_of
from saol_es.writing.receipt import Receipt


def combine(
    past: Any,
    future: Any,
    *,
    quantiles: Sequence[float] | None = None,
    loss: str | None = None,
    delay: int | str | None = None,
    outcome: str | None = None,
    time: GivenNames = None,
    issued: str | None = None,
    series: GivenNames = None,
    stream: GivenNames = None,
    columns: GivenNames = None,
    ignore: GivenNames = None,
    timezone: Zone = None,
    **options: Any,
) -> Any:
    """Learn from past forecasts and their outcomes, and return the future with its combined forecasts.

    Args:
        past: Forecasts with outcomes, such as `cross_validation` gives: all that `Ledger.ingest` takes.
        future: A pandas, polars or Arrow table with a column for each model, such as `forecast` gives.
        quantiles: Levels to issue. By default, those of the models' own intervals, if they have any.
        loss, delay: What to minimise, and how long after its time an outcome is published.
        outcome, time, issued, series, stream: Which column is which, where its name does not say.
        columns, ignore: The models to combine, or the columns to leave out, of either table.
        timezone: That of times which have none.
        options: Any other of `open` or `Ledger.ingest`.

    Returns:
        `future`, with its own rows, order, index and types, and the columns `combined`, `q0.1` and so on.

    >>> import pyarrow as pa
    >>> past = [{"y": day % 7, "high": day % 7 + 1, "low": day % 7 - 3} for day in range(100)]
    >>> table = saol_es.combine(past, pa.table({"high": [4], "low": [0]}), quantiles=[0.1, 0.9])
    >>> table.column_names, round(table["combined"][0].as_py())
    (['high', 'low', 'combined', 'q0.1', 'q0.9'], 3)
    """
    library_of(future)
    options |= {"quantiles": quantiles, "loss": loss, "delay": delay, "timezone": timezone}
    chosen = Roles(columns=columns, ignore=ignore or ())
    with ingested(
        [past],
        outcome=outcome,
        time=time,
        issued=issued,
        series=series,
        stream=stream,
        **options,
        **_chosen_of(past, future, chosen),
    ) as (ledger, _):
        if not any(tip.settled for tip in ledger.history().tips().values()):
            raise InputError("no row of the past has an outcome, so there is nothing to learn from.")
        # The log remembers which column is which, but not how they are written.
        dialect = {name: options[name] for name in fields_dict(Dialect) if name in options}
        return ledger.combine(future, quantiles=quantiles, **dialect, **_chosen_of(future, past, chosen))


@contextmanager
def ingested(sources: Sequence[Any], **options: Any) -> Iterator[tuple[Ledger, Receipt]]:
    """A log in memory that has taken the sources. The options are those of `open` and `Ledger.ingest`."""
    settings = {name: options.pop(name) for name in SettingOptions.__annotations__ if name in options}
    with open_log(MEMORY, **settings) as ledger:
        try:
            receipt = ledger.ingest(*sources, **options)
        except InputError as error:
            error.aftermath = None  # Nobody keeps this log, so what became of it does not matter.
            raise
        yield ledger, receipt


def _chosen_of(table: Any, other: Any, chosen: Roles) -> dict[str, Any]:
    """The options `columns` and `ignore`, less the names that only the other table has."""
    foreign = _names(other) - _names(table) if _names(table) else set()
    given = {"columns": chosen.columns, "ignore": chosen.ignore}
    return {option: [x for x in names if x not in foreign] for option, names in given.items() if names}


def _names(table: Any) -> set[str]:
    if hasattr(type(table), "collect_schema"):
        return set(table.collect_schema())
    return set(map(str, getattr(table, "column_names", getattr(table, "columns", ()))))
