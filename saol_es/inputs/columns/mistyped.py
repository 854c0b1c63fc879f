"""Refusing an option that names nothing in the sources, since it is probably mistyped."""

from saol_es.inputs.cells import Cells
from saol_es.inputs.columns.layouts import IN_LONG_TABLES
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.names import folded
from saol_es.inputs.request import ASSIGNABLE, Request
from saol_es.inputs.rows import SUBJECT_ROLES
from saol_es.inputs.values.keys import read_models
from saol_es.model.errors import InputError
from saol_es.model.options import Option

# The options that may name a model of a long table; and those that a table of outcomes alone has no use for.
_OF_MODELS = ("columns", "ignore", "decision")
_OF_FORECASTS = (*_OF_MODELS, "features", "propensity", "issued", "lead", "fold", *IN_LONG_TABLES)


class NamesSeen:
    """The columns and models of some sources, as far as they have been read."""

    def __init__(self) -> None:
        self._names: dict[str, None] = {}
        self._has_forecasts = self._is_long = self._has_records = False

    def add(self, cells: Cells, request: Request) -> None:
        self._names |= dict.fromkeys(filter(None, cells.header))
        self._has_forecasts |= bool(cells.parts("expert", "value") or not cells.parts("outcome"))
        self._is_long |= bool(cells.roles.value)
        self._has_records |= cells.names_of is not None
        for _, column in (
            cells.parts("model") if any(getattr(request.roles, role) for role in _OF_MODELS) else ()
        ):
            self._names |= dict.fromkeys(read_models(column)[0].dictionary.to_pylist())

    def require_named(self, request: Request, *, is_whole: bool) -> None:
        """Until the sources are whole, a model may yet come, or any key but those of a record's round."""
        excused = () if self._has_forecasts else _OF_FORECASTS
        late = (
            (*_OF_MODELS, "outcome", "known", "propensity")
            if self._has_records
            else _OF_MODELS * self._is_long
        )
        # Any record may lack what is left out.
        excused += ("ignore",) * self._has_records + late * (not is_whole)
        given = {
            role: getattr(request.roles, role) for role in (*ASSIGNABLE, "columns", "features", "ignore")
        }
        given = {
            role: names for role, names in given.items() if names and self._names and role not in excused
        }
        owners = [bound.expert for bound in request.bounds(self._names).values()] if given else []
        # What the log knows is spelt right, and may be absent: such an outcome's rounds are pending.
        stored = request.stored
        known = {
            "outcome": ["y", stored.outcome or "y"],
            "ignore": stored.ignore,
            "features": [*stored.features, *request.features],
        }
        models = [*request.experts, *(stored.columns or ()), stored.decision or ""] * self._is_long
        for role, names in given.items():
            keys = {*self._names, *",".join(self._names).split(","), *owners, *models, *known.get(role, ())}
            keys, parts = set(map(folded, keys)), [names] if isinstance(names, str) else names
            parts = names.split(",") if role in (*SUBJECT_ROLES, "time") else parts
            for name in (name for name in parts if folded(name) not in keys):
                raise InputError(
                    f"{request.source}{' or any other source' * request.is_one_of_several} has no column "
                    f"{'or model ' * self._is_long}{quoted(name)}, which ",
                    *(Option(role), f" names. Its columns are {listed(self._names)}."),
                )
