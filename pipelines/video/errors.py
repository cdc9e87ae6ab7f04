"""Why a video cannot be used."""


class BadVideoError(Exception):
    """A file cannot be used. The message completes a sentence about it."""


class OverLimitError(BadVideoError):
    """Raising the limit would let the video in."""


def refuse_over(value: float, limit: float, unit: str, setting: str) -> None:
    if value > limit:
        raise OverLimitError(f"it has {value:.3g} {unit}, and limits.{setting} is {limit:g}")
