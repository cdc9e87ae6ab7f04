"""Errors whose message is written for the user. Anything else that is raised is a bug."""


class FacemillError(Exception):
    """The job cannot be done. The message names the cause and, where there is one, the remedy."""


class UsageError(FacemillError):
    """The command, a setting or an argument is wrong."""


class NoDatasetError(UsageError):
    def __str__(self) -> str:
        return f"There is no dataset at {self.args[0]}. `facemill build`, `import` or `capture ingest` makes one."


class DamagedError(FacemillError):
    """A file of the dataset is missing or is not what its snapshot says."""
