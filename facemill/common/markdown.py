"""Markdown in which names, paths and reasons are shown as they are, never as markup or links."""

import re
from collections.abc import Iterable, Sequence

from facemill.common.text import one_line

_MARKUP = re.compile(
    r"""
    [\\`*~\[\]<>|&\#$@]
    | (?<![^\W_])_ | _(?![^\W_])     # emphasis; an underscore inside a word is none
    | :(?=//) | (?<=www)\.           # addresses that a viewer would turn into links
    | ^[-+=](?![\d.])                # a list or a rule
    """,
    re.IGNORECASE | re.VERBOSE,
)
_NUMBERED_ITEM = re.compile(r"^(\d+)([.)])(?= |$)")


def markdown_text(value: object) -> str:
    """One escaped line. Whole numbers get thousands separators."""
    if type(value) is int:
        return f"{value:,}"
    return _NUMBERED_ITEM.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", " ".join(one_line(value).split())))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table with every cell escaped. Empty for no rows."""
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else ""
