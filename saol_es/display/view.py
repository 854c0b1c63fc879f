"""What people are shown of a result, and its layout as text and as HTML."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import attrs

from saol_es.display.table import Table, cell, facts_html, printable, table_lines
from saol_es.model.options import Phrase, spelled


@attrs.frozen
class View:
    """A result's parts, in the order shown. Facts that are None and tables with no rows are left out.

    In the names of facts and columns, underscores are shown as spaces.
    """

    title: str
    facts: Mapping[str, object] = attrs.field(factory=dict)
    tables: Mapping[str, Table | None] = attrs.field(factory=dict)
    # Sentences that come before the facts, and after the tables.
    summary: Sequence[str] = ()
    notes: Sequence[str | Phrase] = ()
    # The titles of tables whose first rows matter most, so that text may leave out the rest.
    ranked: Sequence[str] = ()


class Displayed:
    """A result that `print` and a notebook can show. A subclass sets `view`, or shows all its fields."""

    __slots__ = ()

    def view(self) -> View:
        return View(type(self).__name__, fields_of(self))

    def __str__(self) -> str:
        return as_text(self.view(), for_python=True)

    def _repr_html_(self) -> str:
        return as_html(self.view(), for_python=True)


def fields_of(result: Any, *hidden: str) -> dict[str, object]:
    """A result's fields, as facts: all but its tables, the `hidden` ones and those left out of its `repr`."""
    names = (field.name for field in attrs.fields(type(result)) if field.repr and field.name not in hidden)
    return {name: value for name in names if not isinstance(value := getattr(result, name), Table)}


def as_text(view: View, top: int = 20, for_python: bool = False) -> str:
    """Text that is safe for a terminal, with `top` rows of each ranked table. The title is left out.

    Options in its notes are spelled for the command, or as keywords `for_python`.
    """
    parts = ["\n".join(map(cell, view.summary)), _facts_text(view.facts)]
    for title, table in view.tables.items():
        if table:
            lines = table_lines(table, top if title in view.ranked else None, underscore=" ")
            parts.append("\n".join(filter(None, [title, *lines])))
    parts.append("\n".join(cell(spelled(note, for_python=for_python)) for note in view.notes))
    return printable("\n\n".join(filter(None, parts)))


def as_html(view: View, for_python: bool = False) -> str:
    """A fragment in which users' names stay text."""
    parts = [f"<h4>{escape(view.title)}</h4>", *(f"<p>{escape(line)}</p>" for line in view.summary)]
    parts.append(facts_html(view.facts))
    parts += [f"<h5>{escape(title)}</h5>{table.html()}" for title, table in view.tables.items() if table]
    parts += [f"<p>{escape(spelled(note, for_python=for_python))}</p>" for note in view.notes]
    return f"<div>{''.join(parts)}</div>"


def listed(choices: Mapping[str, Any]) -> str:
    """Named values on one line, as in `loss=square  bounds=0,1`."""
    shown = {
        name: ",".join(map(str, value)) if isinstance(value, list | tuple) else value
        for name, value in choices.items()
    }
    return "  ".join(f"{name}={value}" for name, value in shown.items())


def _facts_text(facts: Mapping[str, object]) -> str:
    shown = {name.replace("_", " "): value for name, value in facts.items() if value is not None}
    width = max(map(len, shown), default=0)
    return "\n".join(f"{name:<{width}}  {cell(value)}" for name, value in shown.items())
