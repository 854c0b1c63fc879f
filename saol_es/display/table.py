"""Tables in results, and how results look in a notebook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from html import escape
from importlib import import_module
from typing import Any, Self

from saol_es.model.errors import InputError

_ROWS_DISPLAYED = 30
# Users' names may hold anything, and must not steer a terminal.
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(10), *range(11, 32), *range(127, 160))}


class Spelled(str):
    """The text of a number, which a table still aligns as a number."""


class Table:
    """Named columns of equal length, which never change. An unknown value is None.

    Take a column by name, loop over it for each row as a dict, or convert it with `to_pandas`,
    `to_polars` or `to_arrow`.

    >>> table = saol_es.Table({"expert": ["a", "b"], "rmse": [1.5, 2.0]})
    >>> table["rmse"], table.rows[0], next(iter(table))
    ((1.5, 2.0), ('a', 1.5), {'expert': 'a', 'rmse': 1.5})
    """

    def __init__(self, columns: Mapping[str, Iterable[Any]]) -> None:
        self._columns = {name: _plain_values(values) for name, values in columns.items()}
        if len(set(map(len, self._columns.values()))) > 1:
            raise ValueError("a table's columns must be of one length")

    @classmethod
    def from_rows(cls, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Self:
        columns = list(zip(*rows, strict=True)) or [()] * len(names)
        return cls(dict(zip(names, columns, strict=True)))

    @classmethod
    def from_dicts(cls, rows: Sequence[Mapping[str, Any]]) -> Self:
        return cls({name: [row[name] for row in rows] for name in (rows[0] if rows else ())})

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._columns)

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*self._columns.values(), strict=True))

    def __getitem__(self, name: str) -> tuple[Any, ...]:
        return self._columns[name]

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row, as a dict."""
        return (dict(zip(self._columns, row, strict=True)) for row in self.rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and (self.names, self._columns) == (other.names, other._columns)

    def __repr__(self) -> str:
        return f"Table({len(self):,} rows: {', '.join(self.names)})"

    def __str__(self) -> str:
        return printable("\n".join(table_lines(self.shown())))

    def shown(self) -> "Table":
        """What is printed of it, and displayed in a notebook."""
        return self

    def without_blank_columns(self) -> "Table":
        return Table({name: cells for name, cells in self._columns.items() if set(cells) - {None, ""}})

    def as_json(self) -> list[dict[str, Any]]:
        return list(self)

    def to_pandas(self) -> Any:
        return library("pandas").DataFrame(self._columns)

    def to_polars(self) -> Any:
        return library("polars").DataFrame(self._columns, strict=False)

    def to_arrow(self) -> Any:
        return library("pyarrow").table(self._columns)

    def html(self) -> str:
        lines = [_html_row("th", [name.replace("_", " ") for name in self.names])]
        lines += [_html_row("td", row) for row in self.rows[:_ROWS_DISPLAYED]]
        if len(self) > _ROWS_DISPLAYED:
            lines.append(_html_row("td", [f"and {len(self) - _ROWS_DISPLAYED:,} more"]))
        return f"<table>{''.join(lines)}</table>"

    def _repr_html_(self) -> str:
        return self.shown().html()


def facts_html(facts: Mapping[str, object]) -> str:
    lines = [
        f"<tr><th>{escape(name.replace('_', ' '))}</th><td>{escape(text_of(value))}</td></tr>"
        for name, value in facts.items()
        if value is not None
    ]
    return f"<table>{''.join(lines)}</table>"


def text_of(value: object) -> str:
    """A value as people read it."""
    if value is None or value != value:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:,.6g}"
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        return _span_text(value)
    return f"{value:,}" if isinstance(value, int) else str(value)


def _span_text(span: timedelta) -> str:
    """To three digits, in the largest unit that it reaches."""
    seconds, units = span.total_seconds(), {"d": 86_400, "h": 3_600, "min": 60, "s": 1}
    unit = next((name for name, size in units.items() if size <= abs(seconds)), "s")
    return f"{float(f'{seconds / units[unit]:.3g}'):g}{unit}"


def printable(text: str) -> str:
    return text.translate(_ESCAPES)


def cell(value: object) -> str:
    return text_of(value).replace("\n", "\\n")


def table_lines(table: Table, most_rows: int | None = None, underscore: str = "_") -> Iterator[str]:
    """Columns are never wrapped or cut, so that the output can be piped."""
    header, rows = [name.replace("_", underscore) for name in table.names], table.rows[:most_rows]
    lines = [list(map(cell, header)), *(list(map(cell, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = [
        "<" if any(type(row[at]) is str or isinstance(row[at], date) for row in rows) else ">"
        for at in range(len(header))
    ]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        cells = zip(line, sides, widths, strict=True)
        yield "  ".join(f"{text:{side}{width}}" for text, side, width in cells).rstrip()
    if len(rows) < len(table):
        yield f"and {len(table) - len(rows):,} more"


def _plain_values(values: Iterable[Any]) -> tuple[Any, ...]:
    values = values.tolist() if hasattr(values, "tolist") else values
    plain = (value.item() if hasattr(value, "item") else value for value in values)
    return tuple(None if value != value else value for value in plain)


def _html_row(tag: str, values: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(text_of(value))}</{tag}>' for value in values)}</tr>"


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"{name} is not installed. Run `pip install {name.partition('.')[0]}`.") from None
