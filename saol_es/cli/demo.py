import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from saol_es.cli.options import command
from saol_es.cli.output import show
from saol_es.model.errors import DamagedLogError, InputError, StoreError

_SAOL = (sys.executable, "-m", "saol_es")
_LEVELS = "0.05,0.95"


@command
def run(
    keep: Annotated[Path | None, Option(metavar="DIR", help="Leave demo.csv and demo.saol there.")] = None,
) -> None:
    """Run the main job on generated forecasts: ingest, crash, resume, verify, audit, and an interval."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        for taken in (path for name in ("demo.csv", "demo.saol") if (path := folder / name).exists()):
            raise InputError(f"{taken} already exists. Remove it, or name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        _demonstrate(folder)


def _demonstrate(folder: Path) -> None:
    import saol_es
    from saol_es.cli.demo_data import generated_csv

    lines = generated_csv()
    (folder / "demo.csv").write_text("".join(lines))
    show(f"Generated demo.csv: {len(lines) - 1:,} hours, with four forecasters who take turns at being best.")
    with saol_es.open(":memory:", quantiles=_LEVELS) as undisturbed:
        undisturbed.ingest(folder / "demo.csv")
        head = saol_es.status(undisturbed).head
    show(f"An undisturbed run ends with the head {head}.")
    show(f"\n$ saol ingest demo.saol - --quantiles {_LEVELS} < demo.csv")
    show(f"Killed, with {_crash(folder, lines):,} rounds in the log.")
    for arguments in (
        ("ingest", "demo.saol", "demo.csv"),
        ("verify", "demo.saol", "--head", head),
        ("audit", "demo.saol", "--from", "2024-03-01", "--to", "2024-03-31"),
    ):
        show(f"\n$ saol {' '.join(arguments)}")
        sys.stdout.flush()
        if subprocess.run([*_SAOL, *arguments], cwd=folder).returncode:
            raise DamagedLogError(f"the demo failed at `saol {arguments[0]}`.")
    last = saol_es.explain(folder / "demo.saol", len(lines) - 1)
    low, high = last.quantiles["quantile"]
    show(
        f"\nThe last forecast was {last.decision:.1f}, with a 90% interval from {low:.1f} to {high:.1f}. "
        f"The outcome was {last.outcome:.1f}."
    )


def _crash(folder: Path, lines: list[str]) -> int:
    """Feed a writer part of the file, and kill it while it has the log open."""
    from saol_es.replay.status import status

    with subprocess.Popen(
        [*_SAOL, "ingest", "demo.saol", "-", "--quantiles", _LEVELS],
        cwd=folder,
        stdin=subprocess.PIPE,
        text=True,
    ) as writer:
        try:
            print(*lines[: len(lines) // 3], sep="", end="", file=writer.stdin, flush=True)
            while writer.poll() is None:
                with suppress(InputError, StoreError):  # The log is not there yet.
                    if status(folder / "demo.saol").rounds:
                        break
                time.sleep(0.05)
        finally:
            writer.kill()
    return status(folder / "demo.saol").rounds
