"""The failures that users can expect, each with a code and the exit status that the command gives it."""

import re
import shlex
from collections.abc import Sequence

from saol_es.model.options import Option, Phrase, spelled

# An option as the command spells it, with its value if one is shown. Quoted text is passed over.
_OPTION = re.compile(
    r"""("[^"\n]*"|`[^`\n]*`|(?<!\w)'[^'\n]*')"""
    r"|(?<![\w-])--([a-z]+(?:-[a-z]+)*)\b(?: ([A-Z]{2,}|-?\d\w*(?:[.,]\d+)*)\b| (?=\"))?"
)
_KEYWORDS = {"from": "first", "to": "last"}
_FLAGS = {"append", "arrival-order", "corrections", "rejects", "until-idle", "verbatim", "mix", "worst"}


def in_python(message: str) -> str:
    """Respell the command's options as keywords.

    >>> in_python('Leave "--x" out with --ignore, or pass --arrival-order or --together 1d.')
    'Leave "--x" out with ignore=, or pass arrival_order=True or together="1d".'
    """

    def respelled(found: re.Match[str]) -> str:
        quoted, option, value = found.groups("")
        if quoted:
            return quoted
        if option in _FLAGS:
            return f"{option.replace('-', '_')}=True{found[0][len(option) + 2 :]}"
        if option.startswith("no-"):
            return f"{option[3:].replace('-', '_')}=False{found[0][len(option) + 2 :]}"
        if value and not re.fullmatch(r"[A-Z]+|-?[\d.]+", value):
            value = f'"{value}"'
        return f"{_KEYWORDS.get(option, option).replace('-', '_')}={value}"

    return _OPTION.sub(respelled, message)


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
        self.parts, self.code, self._place, self.choices = parts, code or self.code, place, choices

    @property
    def place(self) -> str | None:
        leading = re.match(
            r'[^\n]*?, (?:line|row|item|message|event) \d+(?:, column "[^"]*")?(?=: )', self.message
        )
        return self._place or (leading[0] if leading else None)

    @property
    def _phrase(self) -> Phrase:
        is_placed = not self._place or spelled(self.parts).startswith(self._place)
        placed = self.parts if is_placed else (f"{self._place}: ", *self.parts)
        return (*placed, f"\n{self.aftermath}") if self.aftermath else placed

    def _text(self, command: Sequence[str] = (), *, for_python: bool = False) -> str:
        lines = [spelled(self._phrase, for_python=for_python)]
        if self.choices:
            which = "these" if len(self.choices) == 1 else "whichever of these is right"
            lines.append(
                f"{'Run' if command else 'Add'} {'this' if command and which == 'these' else which}:"
            )
        for choice in self.choices:
            words = [*command, *(word for option in choice for word in option.words)]
            lines.append(
                f"  {', '.join(option.for_python for option in choice) if for_python else shlex.join(words)}"
            )
        return "\n".join(lines)

    def after(self, command: Sequence[str]) -> str:
        """Its message, in which each choice is a whole command: the one that failed, with more options."""
        return self._text(command)

    @property
    def message(self) -> str:
        return self._text()

    @property
    def option(self) -> str | None:
        named = (found[2] for found in _OPTION.finditer(self.message) if found[2])
        return next((in_python(f"--{option}").partition("=")[0] for option in named), None)

    def __str__(self) -> str:
        return self._text(for_python=True) if self.choices else in_python(self._text(for_python=True))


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
