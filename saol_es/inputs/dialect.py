"""How a source is written, for where it does not show that itself."""

import re
from datetime import tzinfo
from numbers import Integral

from attrs import asdict, field, frozen

from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.model.zones import parse_zone

# By option: the type of its values, a pattern for them, and what they must be.
_RULES: dict[str, tuple[type, str, str]] = {
    "format": (str, "csv|jsonl|parquet|arrow|xlsx", "csv, jsonl, parquet, arrow or xlsx"),
    "delimiter": (str, r"[\t !#-~]", 'one ASCII character, like ";", or tab'),
    "decimal": (str, "[.,]", '"." or ","'),
    "skip_rows": (Integral, r"\d+", "a whole number, 0 or more"),
    "date_order": (str, "dmy|mdy|ymd", "dmy, mdy or ymd"),
    "time_unit": (str, "d|s|ms|us|ns|excel", "d, s, ms, us, ns or excel"),
    "repeated_hour": (str, "first|second", "first or second"),
    "first_hour": (Integral, "0|1", "the number 0 or 1"),
    "sheet": (object, "(?s).*", "a sheet's name"),
}
# The directives of a date's format that give its year, a part of that, its day, and a time of day.
_DIRECTIVES = ("YyGFDcxs", "mbBhqUWVjFDcxs", "dejaAuwFDcxs", "HITRXcs")


def _delimiter(spelling: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(str(spelling), spelling)


@frozen(kw_only=True)
class Dialect:
    """Options for reading. None leaves each to the source, which is refused if it is ambiguous."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = field(default=None, converter=_delimiter)
    decimal: str | None = None
    # The number of lines above the header.
    skip_rows: int | None = None
    date_order: str | None = None
    # As for strptime, with %q for the quarter.
    date_format: str | None = None
    # What a time that is a bare number counts.
    time_unit: str | None = None
    # The zone of times that name none.
    timezone: str | None = None
    # Which pass of an hour that the clock repeats is meant, where the order of the rows does not show it.
    repeated_hour: str | None = None
    # The number of a day's first hour, in a column of hours: 0 or 1.
    first_hour: int | None = None
    # Of a workbook.
    sheet: str | None = None

    def __attrs_post_init__(self) -> None:
        for name, value in asdict(self, recurse=False).items():
            kind, pattern, rule = _RULES.get(name, (str, "(?s).*", "text"))
            if value is not None and not (isinstance(value, kind) and re.fullmatch(pattern, str(value))):
                shown = value if isinstance(value, str | int) else None
                raise InputError(Option(name, shown), f" must be {rule}.")
        given = [bool(re.search(f"%[{letters}]", self.date_format or "")) for letters in _DIRECTIVES]
        if self.date_format is not None and not (given[0] and given == sorted(given, reverse=True)):
            raise InputError(
                Option("date_format", self.date_format),
                " must give the year, and skip nothing between that and the finest part that it gives.",
            )
        try:
            "a".encode(self.codec)
        except (LookupError, ValueError):
            raise InputError(
                Option("encoding", self.encoding), " must name an encoding, like cp1252 or utf-16."
            ) from None
        parse_zone(self.timezone)

    @property
    def codec(self) -> str:
        is_utf8 = self.encoding is None or re.fullmatch(r"(?i)utf[-_]?8", self.encoding)
        return "utf-8-sig" if is_utf8 else str(self.encoding)

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone)
