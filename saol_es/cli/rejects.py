from saol_es.cli.options import Json, Log, command
from saol_es.cli.output import show, show_json
from saol_es.display.table import cell
from saol_es.model.times import to_datetime


@command
def run(log: Log, json: Json = False) -> None:
    """List the records that were set aside, each with its reason."""
    from saol_es.history import reading

    with reading(log) as history:
        rejected = [
            {"time": to_datetime(note.set_aside), "reason": note.reason, "text": note.text}
            for note in history.rejected()
        ]
    if json:
        return show_json({"rejected": rejected})
    for time, reason, text in map(dict.values, rejected):
        show(f"{cell(time)}  {reason}" + (f"\n    {cell(text)}" if text else ""))
    return show(f"{len(rejected):,} set aside")
