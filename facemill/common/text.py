"""Text that people wrote: reading it from a file, and showing it in a log."""

from pathlib import Path

from facemill.common.errors import UsageError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8').") from error
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def one_line(value: object) -> str:
    """For a log or a run's name, where a line break or a control code would pass for something else."""
    return "".join(character if character.isprintable() else " " for character in str(value))
