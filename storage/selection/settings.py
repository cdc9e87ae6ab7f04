"""What a selection asks for."""

import shlex
from typing import Annotated

from pydantic import Field, StringConstraints

from facemill.common.settings import Section


class SelectionSettings(Section):
    """The samples that `samples`, `export`, `train`, `evaluate` and `augment` work on. Its parts apply in order."""

    main_subject: bool = False
    """Of each video, keep only the person whom it is about."""
    where: Annotated[str, StringConstraints(strip_whitespace=True)] = ""
    """A SQL condition on the sample columns, such as abs(yaw_deg) < 60."""
    distinct: bool = False
    """Of a person's near-copies, keep only the best."""
    min_per_person: int | None = Field(None, ge=1)
    """Leave out people who have fewer faces than this."""
    max_per_person: int | None = Field(None, ge=1)
    """Keep at most this many faces of each person, the most varied."""

    def options(self) -> dict[str, str]:
        """Each part that is in use, as it is written on the command line."""
        return {
            name: f"--{name.replace('_', '-')}" + ("" if value is True else f" {_quoted(str(value))}")
            for name, value in self
            if value
        }

    def __bool__(self) -> bool:
        return bool(self.options())

    def __str__(self) -> str:
        return " ".join(self.options().values()) or "none"


def _quoted(text: str) -> str:
    """SQL has single quotes, which are easier to read within double ones."""
    return f'"{text}"' if "'" in text and not set(text) & set('"$`\\') else shlex.quote(text)
