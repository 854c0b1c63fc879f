"""The failures that users can expect, each with a code and the exit status that the command gives it."""

import shlex
from collections.abc import Sequence

from saol_es.model.options import Option, spelled


class SaolError(Exception):
    """An expected failure. Its text gives the place, the cause and the way out.

    Args:
        parts: The text, in which each option is an `Option`.

    Attributes:
        code: A short name for its kind, for programs.
        place: Where in the input or the log it lies, or None. The text begins with it.
        option: The keyword that it names first as the way out, or None.
        aftermath: What became of the log, in words, or None.
        choices: Sets of options, any one of which would get past it.
        message: Its text with options spelled as for the command. `str(error)` spells them for Python.

    >>> error = InputError('"year" is no forecast. Use ', Option("ignore"), ".", place="a.csv, line 1")
    >>> error.code, error.place, error.option
    ('bad_input', 'a.csv, line 1', 'ignore')
    """

    exit_status = 2
    code = "failed"

    def __init__(
        self,
        *parts: str | Option,
        code: str | None = None,
        place: str | None = None,
        choices: Sequence[Sequence[Option]] = (),
    ) -> None:
        super().__init__(*parts)
        self.aftermath: str | None = None
        self.parts, self.code, self.place, self.choices = parts, code or self.code, place, choices

    def after(self, command: Sequence[str] = (), *, for_python: bool = False) -> str:
        """Its message, in which each choice is a whole command: the one that failed, with more options."""
        text = spelled(self.parts, for_python=for_python)
        lines = [f"{self.place}: {text}" if self.place else text, *filter(None, [self.aftermath])]
        if self.choices:
            lines.append(
                f"{'Run' if command else 'Add'} {'whichever is right' if self.choices[1:] else 'this'}:"
            )
        for choice in self.choices:
            words = shlex.join([*command, *(word for option in choice for word in option.words)])
            lines.append("  " + (", ".join(option.for_python for option in choice) if for_python else words))
        return "\n".join(lines)

    @property
    def message(self) -> str:
        return self.after()

    @property
    def option(self) -> str | None:
        parts = [*self.parts, *(option for choice in self.choices for option in choice)]
        return next((part.keyword for part in parts if isinstance(part, Option)), None)

    def __str__(self) -> str:
        return self.after(for_python=True)


class InputError(SaolError, ValueError):
    """Bad input, settings or usage."""

    code = "bad_input"


class ConflictError(InputError):
    """Input that contradicts what the log already holds."""

    code = "conflict"


class StoreError(SaolError):
    """The log could not be opened, read or written. Nothing acknowledged was lost."""

    code = "store_failed"


class StaleWriteError(StoreError):
    """Another writer got there first. Nothing was written: catch up and try again."""

    code = "stale_write"


class DamagedLogError(SaolError):
    """The log failed a check."""

    exit_status = 1
    code = "damaged_log"


class DamagedCacheWarning(UserWarning):
    """A snapshot or audit sum failed its check, and was rebuilt from the events."""
