"""Options in the text that we show, which the command and Python each spell in their own way."""

import json
import shlex

from attrs import frozen

_COMMAND_NAMES = {"first": "from", "last": "to", "by_id": "id"}


@frozen
class Option:
    """An option by its keyword, with a value if one is advised.

    >>> advice = Option("ignore", ["lat", "$(lon)"])
    >>> print(advice.for_command, advice.for_python)
    --ignore 'lat,$(lon)' ignore=["lat", "$(lon)"]
    """

    keyword: str
    value: object = None

    @property
    def words(self) -> list[str]:
        """The command's arguments, before any quoting."""
        name = _COMMAND_NAMES.get(self.keyword, self.keyword).replace("_", "-")
        if self.value is None or isinstance(self.value, bool):
            return [f"--no-{name}" if self.value is False else f"--{name}"]
        values = self.value if isinstance(self.value, list | tuple) else [self.value]
        return [f"--{name}", ",".join(map(str, values))]

    @property
    def for_command(self) -> str:
        return shlex.join(self.words)

    @property
    def for_python(self) -> str:
        if self.value is None or isinstance(self.value, bool):
            return f"{self.keyword}={'' if self.value is None else self.value}"
        return f"{self.keyword}={json.dumps(self.value, ensure_ascii=False)}"


# Text with options in it, as ("Leave it out with ", Option("ignore", "lat"), ".").
Phrase = tuple[str | Option, ...]


def as_phrase(text: str | Phrase) -> Phrase:
    return (text,) if isinstance(text, str) else text


def spelled(phrase: str | Phrase, *, for_python: bool = False) -> str:
    return "".join(
        part if isinstance(part, str) else part.for_python if for_python else part.for_command
        for part in as_phrase(phrase)
    )
