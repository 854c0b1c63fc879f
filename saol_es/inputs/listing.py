"""The sources that a caller means: by a path, a folder, a frame, some dicts, or a list of any of these."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from attrs import evolve

from saol_es.inputs.columns.mistyped import NamesSeen
from saol_es.inputs.formats.frames import is_frame, prepared
from saol_es.inputs.formats.sources import STANDARD_INPUT
from saol_es.inputs.request import Request
from saol_es.inputs.source import Source
from saol_es.model.errors import InputError

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".arrow", ".feather", ".xlsx")
HUB_FORECASTS, HUB_TARGETS = "model-output", "target-data"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def list_sources(given: object, request: Request) -> list[Source]:
    is_list = (
        isinstance(given, list | tuple) and given and all(_is_path(one) or is_frame(one) for one in given)
    )
    items: list[Any] = list(given) if is_list else [given]  # type: ignore[call-overload]
    found: list[tuple[Any, Request]] = []
    for number, item in enumerate(items, 1):
        if _is_path(item):
            found += _at_path(os.fspath(item), request)
        elif is_frame(item):
            found.append(
                (prepared(item), evolve(request, source=f"table {number}" if items[1:] else "the table"))
            )
        elif isinstance(item, Iterable) and not isinstance(item, Mapping | bytes | io.IOBase):
            found.append((item, evolve(request, source="the records")))
        else:
            raise InputError(
                f"a {type(item).__name__} cannot be read. Give a path, a pandas, polars or Arrow table, a "
                "list of those, or a list of dicts."
            )
    seen, are_several = NamesSeen(), len(found) > 1 or (_is_path(items[0]) and Path(items[0]).is_dir())
    return [Source(content, evolve(own, is_one_of_several=are_several), seen) for content, own in found]


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _at_path(name: str, request: Request) -> list[tuple[str, Request]]:
    path = Path(name)
    if name == STANDARD_INPUT:
        return [(name, evolve(request, source="standard input", is_pipe=True))]
    if not path.is_dir():
        return [_file(name, evolve(request, is_pipe=path.exists() and not path.is_file()))]
    if (forecasts := _forecasts_of_hub(path)).is_dir():
        files = [*_tables_in(forecasts), *_target_files(path / HUB_TARGETS)]
    else:
        files = _target_files(path) if path.resolve().name == HUB_TARGETS else list(_tables_in(path))
    if not files:
        raise InputError(f"{name} is a folder with no file that ends in {', '.join(_SUFFIXES)}.")
    return [_file(file, evolve(request, partitions=_partitions(file, path)), forecasts) for file in files]


def _forecasts_of_hub(hub: Path) -> Path:
    admin = hub / "hub-config" / "admin.json"
    try:
        settings = json.loads(admin.read_bytes()) if admin.is_file() else {}
        return hub / str(settings.get("model_output_dir", HUB_FORECASTS))
    except (ValueError, AttributeError) as error:
        raise InputError(f"it is not a hub's configuration: {error}.", place=str(admin)) from None


def _tables_in(folder: Path) -> Iterator[Path]:
    """In the order of their names, with part-2 before part-10. Hidden files and lock files are no data."""
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith((".", "_", "~$")):
            continue
        if path.is_dir():
            yield from _tables_in(path)
        elif path.name.lower().removesuffix(".gz").endswith(_SUFFIXES):
            yield path


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path.name))]


def _target_files(folder: Path) -> list[Path]:
    """A hub may publish its target data in several forms, of which the best is taken."""
    files = list(_tables_in(folder)) if folder.is_dir() else []
    for name in ("time-series", "oracle-output"):
        if standard := [
            file for file in files if file.relative_to(folder).parts[0].partition(".")[0] == name
        ]:
            return standard
    return [file for file in files if file.parent == folder]


def _file(name: str | Path, request: Request, hub_forecasts: Path | None = None) -> tuple[str, Request]:
    """A file names its model, as in model-output/team-model/2025-01-11-team-model.csv."""
    file = Path(name)
    folder = file.absolute().parent
    is_of_team = folder.parent.name == HUB_FORECASTS or file.parent.parent == hub_forecasts
    stem = Path(file.name.removesuffix(".gz")).stem.removesuffix(".gz").removesuffix(".snappy")
    model = folder.name if is_of_team else re.sub(r"^\d{4}-\d\d-\d\d-", "", stem)
    return str(name), evolve(request, source=str(name), file_model=model, is_of_team=is_of_team)


def _partitions(file: Path, folder: Path) -> dict[str, str]:
    pairs = (part.partition("=") for part in file.relative_to(folder).parts[:-1])
    return {unquote(name): "" if text == _HIVE_NULL else unquote(text) for name, sign, text in pairs if sign}
