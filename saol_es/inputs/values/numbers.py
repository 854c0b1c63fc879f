"""Numbers as people write them: with a decimal point or comma, grouped, or missing."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.faults import Fault, Faults, read_distinct
from saol_es.inputs.values.arrays import Column, from_numpy, is_number, matches, to_floats
from saol_es.inputs.values.texts import MISSING, TRUTH, as_text, texts_apart
from saol_es.model.events import ABSENT, Bools, Floats
from saol_es.model.options import Option

NOT_A_NUMBER = Fault("is not a number.")
_AMBIGUOUS = Fault(
    (
        "could have a decimal mark or a thousands separator. Give ",
        *(Option("decimal", "."), " if points mark decimals, or ", Option("decimal", ","), " if commas do."),
    ),
    is_ambiguity=True,
)
_OTHER_MARK = {".": ",", ",": "."}
_CELLS_SURVEYED = 200

# The minus sign, the spaces and apostrophes that group digits, and the wide forms of East Asian keyboards.
_TYPOGRAPHY = str.maketrans("\u2212\u00a0\u202f\u2009\u2019'", "-     ") | {
    code + 0xFEE0: code for code in b"+,-.0123456789"
}
_CURRENCY = re.compile(r"^([-+]?)[$€£¥] ?| ?[$€£¥]$")
# The only spelling that is a number under both marks, with different values.
_ONE_GROUP = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"


def _pattern(mark: str, whole: str = r"\d+") -> str:
    return rf"^[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


_SPELLINGS = {
    mark: re.compile(
        _pattern(mark, rf"\d+|[1-9]\d{{0,2}}(( \d{{3}})+|([{other}]\d{{3}})+)")
        + "|[-+]?(?ai:inf|infinity|nan)$"
    )
    for mark, other in _OTHER_MARK.items()
}


def _readings(text: str) -> dict[str, float]:
    """The value of a text under each decimal mark that makes it a number."""
    signed = f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text
    text = _CURRENCY.sub(r"\1", signed.translate(_TYPOGRAPHY), count=1)
    return {
        mark: float(text.replace(" ", "").replace(other, "").replace(mark, "."))
        for mark, other in _OTHER_MARK.items()
        if _SPELLINGS[mark].match(text)
    }


def _marks_that_read(texts: pa.StringArray, is_telling: Bools) -> Counter[str]:
    telling = texts.take(from_numpy(np.flatnonzero(is_telling)[:_CELLS_SURVEYED])).to_pylist()
    return Counter(mark for text in telling for mark in _readings(text.strip()))


class NumberReader:
    """Reads the numbers of one source, whose decimal mark never changes once it is settled."""

    def __init__(self, given_mark: str | None, missing: Sequence[str] = ()) -> None:
        self.mark = given_mark
        self._missing_texts = MISSING | {marker.lower() for marker in missing}
        codes = [value for marker in missing for value in _readings(marker).values()]
        # A file of 32-bit floats holds -999.9 as the nearest of those.
        with np.errstate(over="ignore"):
            self._missing_numbers = np.concatenate([codes, np.array(codes, np.float32)])
        # Whether 1.234 may be taken at face value. It may not between semicolons, since the locales
        # that save those also group thousands with points.
        self.trusts_points = True
        self._mark_was_given = given_mark is not None
        self._groups_thousands = False

    @property
    def plain_mark(self) -> str | None:
        """The mark with which a number needs no second look."""
        return self.mark or ("." if self.trusts_points else None)

    def survey(self, columns: Iterable[Column]) -> None:
        """Settle the mark by the majority of the cells that only one mark can read."""
        marks, grouped, has_points = Counter[str](), Counter[str](), False
        for texts, _ in (texts_apart(cells) for cells in columns if not is_number(cells)):
            if self.mark is None:
                has_points |= bool(matches(texts, "[.]").any())
                marks += _marks_that_read(texts, matches(texts, "[.,]") & ~matches(texts, _ONE_GROUP))
            if not self._groups_thousands:
                grouped += _marks_that_read(texts, matches(texts, r"[.,]\d{3}[.,]"))
        if self.mark is None and (marks or (has_points and self.trusts_points)):
            self.mark = "," if marks[","] > marks["."] else "."
        self._groups_thousands |= self.mark in grouped

    def read(self, column: Column, *, takes_truth: bool = False) -> tuple[Floats, Faults]:
        if is_number(column):
            numbers, faults = to_floats(column), Faults()
        else:
            texts, others = texts_apart(column)
            numbers, faults = self._from_texts(texts, takes_truth)
            if isinstance(others, list) or others.null_count < len(others):
                # Whatever the source's own mark, Python spells its numbers with a point.
                more, more_faults = NumberReader(".")._from_texts(as_text(others), takes_truth)
                numbers, faults = np.fmax(numbers, more), faults | more_faults
        if len(self._missing_numbers):
            numbers = np.where(np.isin(numbers, self._missing_numbers), ABSENT, numbers)
        return numbers, faults

    def _from_texts(self, array: pa.StringArray, takes_truth: bool) -> tuple[Floats, Faults]:
        texts, mark = pc.utf8_trim_whitespace(array), self.plain_mark
        is_plain = pc.match_substring_regex(texts, _pattern(mark) if mark else r"^[-+]?\d+$")
        plain_texts = pc.if_else(is_plain, texts, pa.nulls(len(texts), pa.string()))
        values = to_floats(pc.replace_substring(plain_texts, ",", ".")).copy()
        others = np.flatnonzero(np.isnan(values) & (to_floats(pc.binary_length(texts)) > 0))
        values[others], faults = read_distinct(
            texts.take(from_numpy(others)), lambda rest: [self._read_one(text, takes_truth) for text in rest]
        )
        return values, {int(others[at]): fault for at, fault in faults.items()}

    def _read_one(self, text: str, takes_truth: bool) -> float | Fault:
        if text.lower() in self._missing_texts or (takes_truth and text.lower() in TRUTH):
            return TRUTH.get(text.lower(), ABSENT) if takes_truth else ABSENT
        text = text.translate(_TYPOGRAPHY)
        readings = _readings(text)
        if len(readings) == 2 and re.match(_ONE_GROUP, text):
            # 1,234 or 1.234 is read only so that no other file of the same kind could read it otherwise.
            written, mark = "." if "." in text else ",", self.plain_mark
            is_grouped = self._groups_thousands and not (written == "." and self.trusts_points)
            is_sure = written == mark or self._mark_was_given or is_grouped
            return readings[mark] if mark and is_sure else _AMBIGUOUS
        if readings and self.mark not in (None, *readings):
            return Fault(
                (f'is not a number with the decimal mark "{self.mark}" (see ', Option("decimal"), ").")
            )
        return readings[self.mark or next(iter(readings))] if readings else NOT_A_NUMBER
