"""The columns of a table with a row for each model, and of a hub's files and target data."""

from saol_es.inputs import names
from saol_es.inputs.columns.header import Header, is_index
from saol_es.inputs.columns.times import holds_times, horizon_advice, is_horizon
from saol_es.inputs.faults import RecordError, quoted
from saol_es.inputs.names import IN_LONG_TABLES, as_word


def is_hub_file(header: Header) -> bool:
    request = header.request
    has_names = {names.HUB_KIND, names.HUB_LEVEL, names.HUB_VALUE} <= header.words
    return has_names and request.is_forecast and not request.is_feed


def _has_hub_names(header: Header) -> bool:
    has_names = {names.HUB_MODEL, names.HUB_VALUE} <= header.words and header.request.is_forecast
    return is_hub_file(header) or (has_names and not header.request.is_feed)


def assign_long_roles(header: Header) -> None:
    """Assign the model, the value and the level, if the table is long."""
    request = header.request
    given, stored = request.roles, request.stored
    if request.is_feed or not (given.value or given.model or stored.value or _has_hub_names(header)):
        return

    def column(role: str) -> list[int]:
        named = getattr(given, role)
        found = header.find(named or getattr(stored, role) or "")
        return found if found or named else header.recognise(IN_LONG_TABLES[role])

    is_named_by_file = is_hub_file(header) or (given.value and not given.model and request.is_one_of_several)
    if is_named_by_file and column("value") and not column("model") and request.file_model:
        header.add_constant(names.HUB_MODEL, request.file_model)
    if column("value") and column("model"):
        for role in IN_LONG_TABLES:
            header.assign(role, column(role))
        if is_hub_file(header):
            header.assign("kind", header.recognise([names.HUB_KIND]))
    elif is_hub_file(header) or (column("value") and given.value and not given.model):
        raise RecordError("no column names the model of each row. Add one, and give it as --model.")
    elif column("model") and given.model and not given.value:
        raise RecordError("--model needs --value, to name the column of each model's forecast.")


def assign_target_data(header: Header) -> None:
    """Assign the outcome of a hub's target data, if that is what the table is."""
    request = header.request
    is_for_hub = request.is_beside_hub or request.stored.level == names.HUB_LEVEL
    if is_for_hub and "value" not in header.assigned and "y" not in header.words:
        given = header.find(request.roles.outcome or "")
        if outcome := given or header.recognise(names.HUB_OUTCOMES):
            header.assign("outcome", outcome)
            header.assign("known", header.recognise([names.HUB_VERSION]))
            header.assign("kind", header.recognise([names.HUB_KIND]))
            header.assigned["target data"] = []


def assign_hub_tasks(header: Header) -> None:
    """Every other column of a hub's file says what is forecast. Each horizon is a series of its own."""
    request, is_hub = header.request, is_hub_file(header)
    if not (_has_hub_names(header) or "target data" in header.assigned):
        return
    if "issued" not in header.assigned:
        header.assign("issued", header.recognise([names.HUB_ISSUED]))
    # Unnamed levels of an index are judged later, as in any table.
    words = {at: as_word(name) for at, name in enumerate(header.names[: header.width]) if not is_index(name)}
    numbered = [at for at in header.free if words.get(at) in names.ROW_NUMBERS]
    header.assign("dropped", [at for at in numbered if all(map(str.isdigit, header.sample(at)))])
    if is_hub and "time" not in header.assigned and "horizon" in header.words:
        header.assigned["horizon"] = [at for at, word in words.items() if word == "horizon"]
    if request.roles.stream or request.stored.stream:
        is_constant = [
            at for at in header.free if len(set(header.sample(at))) == 1 or words.get(at) == "horizon"
        ]
        header.assign("dropped", is_constant if is_hub else ())
    else:
        series = [at for at in header.free if at in words and (is_hub or words[at] in names.HUB_SERIES)]
        # Teams write them in any order.
        header.assign("stream", sorted(series, key=lambda at: (words[at] == "horizon", words[at])))


def refuse_the_rest(header: Header) -> None:
    """Neither kind of table has a column for each expert, so every column left must be accounted for."""
    if header.free and "value" in header.assigned:
        raise RecordError(_unused(header, header.free[0]))
    if not header.assigned.keys() & {"time", "id", "horizon"}:
        raise RecordError("no column says which round a row belongs to. Name it with --time or --id.")


def _unused(header: Header, at: int) -> str:
    name, cells = header.names[at], header.sample(at)
    streams = ",".join(header.names[part] for part in [*header.assigned.get("stream", ()), at])
    if is_horizon(name, cells):
        advice = horizon_advice(has_issued="issued" in header.assigned)
    elif holds_times(cells):
        advice = "It holds times, so give it as --time, --issued or --known."
    else:
        advice = (
            f"If it names separate series, give --stream {quoted(streams)}; or give it as --outcome, --level "
            "or --id. Only if it is none of these, leave it out with --ignore."
        )
    return f"the column {quoted(name)} has no role in a table with a row for each model. {advice}"
