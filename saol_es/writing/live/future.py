"""Deciding a data frame of forecasts, and handing it back with the decisions beside its rows."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve

from saol_es.inputs import Rows, read
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, DECISION, ROUND, Floats
from saol_es.model.options import Option
from saol_es.model.quantile_scores import level_name
from saol_es.model.settings import Settings
from saol_es.writing import changes
from saol_es.writing.commit.writer import Writer
from saol_es.writing.intake import Intake
from saol_es.writing.matching.faults import raise_first
from saol_es.writing.matching.incoming import Batch, SeriesNames, prepare
from saol_es.writing.matching.policy import Policy
from saol_es.writing.matching.spelling import plain_spelling
from saol_es.writing.reading import Reading
from saol_es.writing.staging import Stager

_LOGGER = logging.getLogger("saol_es")


def combined(writer: Writer, future: Any, quantiles: Any, options: Mapping[str, Any]) -> Any:
    """The frame with the columns `combined` and `q0.1` and so on."""
    if library_of(future) == "polars" and hasattr(future, "collect"):
        return combined(writer, future.collect(), quantiles, options).lazy()
    if not writer.problem.is_numeric:
        raise InputError(f"combine takes forecasts, and this log's problem is {writer.log.settings.problem}.")
    levels = Settings(quantiles=quantiles).quantiles
    with writer.in_step():
        outcome = options.get("outcome") or writer.log.roles.get("outcome", "y")
    reading = Reading(writer, {**options, "outcome": outcome})
    batches = _checked_batches(writer, reading, future, names_models=options.get("columns") is not None)
    if not set(levels) <= set(held := writer.log.settings.quantiles):
        changes.change(writer, {"quantiles": sorted({*held, *levels})})
    decided = _decided(writer, reading, batches, len(future))
    names = map(level_name, writer.log.settings.quantiles if quantiles is None else levels)
    return _with_columns(future, {name: decided[name] for name in ("combined", *names)})


def library_of(frame: Any) -> str:
    libraries = {kind.__module__.partition(".")[0] for kind in type(frame).__mro__}
    is_table = hasattr(type(frame), "columns")
    if not (is_table and (found := libraries & {"pandas", "polars", "pyarrow"})):
        raise InputError(
            f"the future must be a data frame of pandas, polars or Arrow, not {type(frame).__name__}."
        )
    return found.pop()


def _checked_batches(writer: Writer, reading: Reading, future: Any, names_models: bool) -> list[Batch]:
    """All the frame's rounds, so that a bad row anywhere is refused before any is decided."""
    log = evolve(reading.of_the_log(Policy()), is_future=True)
    parts = list(read(future, evolve(reading.request, log=log))) if len(future) else []
    batches, series = [], SeriesNames()
    for rows in parts:
        if rows.roles.model or rows.roles.level:
            raise InputError("combine needs a column for each model. Pivot the future, or use `ingest`.")
        # Outcomes in the future must not reach the decisions of its later rows.
        batch = prepare(
            writer.log.settings, evolve(rows, outcomes=None, known=None, corrections=None), series
        )
        raise_first(rows, batch.faults)
        if batch.streams:
            reading.require_subjects(rows)
            batches.append(batch)
    known = {name for batch in batches for stream in batch.streams for name in log.columns_of(stream)}
    if known:
        _compare_models(known, batches[0].rows, names_models)
    return batches


def _compare_models(known: set[str], rows: Rows, names_models: bool) -> None:
    """With no outcome beside it, nothing shows whether a new column is a forecast at all."""
    past, future = ({plain_spelling(name): name for name in names} for names in (known, rows.names))
    if not future:
        raise InputError(f"the future has none of the past's models: {', '.join(sorted(known))}.")
    if not names_models and (new := [name for key, name in future.items() if key not in past]):
        raise InputError(
            f"the past has no forecasts by {', '.join(new)}. Leave that out with ",
            *(Option("ignore", ",".join(new)), ", or let it join with no record, by "),
            *(Option("columns", ",".join(rows.names)), "."),
        )
    if absent := sorted(name for key, name in past.items() if key not in future):
        _LOGGER.warning("The future has no forecasts by %s, so the others were combined.", ", ".join(absent))


def _decided(writer: Writer, reading: Reading, batches: Sequence[Batch], size: int) -> dict[str, Floats]:
    """The frame's decisions and their quantiles, as the log holds them, by the names of their columns."""
    has_keys = all(batch.rows.times is not None or batch.rows.ids is not None for batch in batches)
    stager = Stager(writer, Policy(append=not has_keys, zones=reading.zones))
    intake, decided = Intake(writer, stager), defaultdict[str, Floats](lambda: np.full(size, ABSENT))
    for batch in batches:
        intake.notes, stager.zone = reading.notes_for(batch), reading.zone
        receipt, layout = intake.take(batch).receipt, writer.log.settings.layout
        lines = batch.rows.lines_as_read
        for stream, part in batch.streams.items():
            history = writer.current(stream).history()
            if receipt.pruned:
                raise history.blocks.pruned_error()
            records = history.events_where(ROUND, np.array(receipt.asked[stream], float)).records
            numbers, firsts = np.unique(records[:, ROUND], return_index=True)
            records = records[firsts[numbers.searchsorted(receipt.asked[stream])]]
            decided["combined"][lines[part.rows] - 1] = records[:, DECISION]
            for level, column in zip(layout.levels, layout.quantiles(records).T, strict=True):
                decided[level_name(level)][lines[part.rows] - 1] = column
    return decided


def _with_columns(frame: Any, columns: Mapping[str, Floats]) -> Any:
    """Where nobody forecast, pandas has NaN and the others null."""
    if (library := library_of(frame)) == "pandas":
        return frame.assign(**columns)
    if library == "polars":
        import polars

        return frame.with_columns(polars.Series(name, x, nan_to_null=True) for name, x in columns.items())
    frame = frame.select([name for name in frame.column_names if name not in columns])
    for name, values in columns.items():
        frame = frame.append_column(name, pa.array(values, mask=np.isnan(values)))
    return frame
