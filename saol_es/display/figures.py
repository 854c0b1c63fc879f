"""Figures of accuracy, rounded and worded for people. JSON and the results' fields keep every digit."""

from collections.abc import Sequence
from math import floor, isclose, isfinite, log10

from saol_es.display.table import Spelled, Table, text_of

_SHARES = {"skill", "error_rate", "coverage", "miscoverage", "nominal", "below", "mean_weight", "won"}
_MEANS = {
    "rmse",
    "mae",
    "bias",
    "mean_loss",
    "wis",
    "pinball",
    "width",
    "combined_loss",
    "scaled_loss",
    "scaled_wis",
}
_MOST_DECIMALS = 6
_TITLES = {"rmse": "RMSE", "mae": "MAE", "wis": "WIS", "dm": "DM", "p_value": "p", "wis_p_value": "p"}


def title_of(name: str) -> str:
    return _TITLES.get(name) or " ".join(_TITLES.get(word, word) for word in name.split("_"))


def rounded(name: str, value: object, decimals: int | None = None) -> object:
    """A figure as it is shown under that name. One in the data's units has four digits, or those decimals."""
    if not isinstance(value, float) or not isfinite(value):
        return value
    if name in _SHARES:
        return Spelled(f"{value:z,.1%}")
    if name.endswith("dm"):
        return Spelled(f"{value:z.2f}")
    if name.endswith("p_value"):
        return Spelled("<0.001" if value < 0.001 else f"{value:.3f}")
    if not _is_mean(name):
        return value
    decimals = _decimals([value]) if decimals is None else decimals
    return Spelled(f"{value:.4g}" if decimals is None or abs(value) > 1e15 else f"{value:z,.{decimals}f}")


def _is_mean(name: str) -> bool:
    return name in _MEANS or name.partition("_")[2] in _MEANS


def _decimals(values: Sequence[object]) -> int | None:
    """Enough for four digits of the middle value and two of the least, unless that takes too many."""
    sizes = sorted(abs(value) for value in values if isinstance(value, float) and value and isfinite(value))
    decimals = max(0, 3 - floor(log10(sizes[len(sizes) // 2])), 1 - floor(log10(sizes[0]))) if sizes else 0
    return decimals if decimals <= _MOST_DECIMALS else None


def readable(table: Table | None, first: Sequence[str] = (), hidden: Sequence[str] = ()) -> Table | None:
    """The table with those columns first, without the hidden and the blank ones, and rounded to line up."""
    if not table:
        return None
    columns = {}
    for name in dict.fromkeys((*first, *table.names)):
        if name in table.names and name not in hidden:
            # A bias near 0 needs no more decimals than the errors beside it.
            like = "rmse" if name in ("mae", "bias", "combined_rmse") and "rmse" in table.names else name
            decimals = _decimals(table[like]) if _is_mean(name) else None
            columns[title_of(name)] = [rounded(name, value, decimals) for value in table[name]]
    return Table(columns).without_blank_columns()


def compared(ours: float, theirs: float) -> str:
    """Words such as "12.0% below", to stand between the names of two figures."""
    if isclose(ours, theirs):
        return "the same as"
    gap = abs(ours - theirs)
    if ours < 0 or theirs <= 0 or gap > 10 * theirs:
        amount = text_of(rounded("mean_loss", gap))
    else:
        amount = f"{gap / theirs:.1%}" if gap >= theirs / 2000 else "just"
        amount = "over 99.9%" if amount == "100.0%" and 0 < ours < theirs else amount
    return f"{amount} {'above' if ours > theirs else 'below'}"
