"""Reading a consent's scope, which is text that a person wrote. The recorder uses this too, so it stays light."""

import re
from datetime import UTC, date, datetime

_NEGATION = r"\b(?:no|not|non|never|nor|except|excluding|excluded|without|unless|forbidden|prohibited)\b"


def today() -> date:
    return datetime.now(UTC).date()


def scope_fault(scope: str, required: str) -> str:
    """Why a consent's scope does not state each of the `required` purposes, or nothing if it does."""
    if not (wanted := _purposes(required)):
        return ""
    if re.search(_NEGATION, scope.casefold()):
        return f"the consent's scope, '{scope}', is not understood: list only the purposes agreed to, with commas"
    if lacking := sorted(wanted - _purposes(scope)):
        return f"the consent's scope, '{scope}', does not list '{lacking[0]}' as a purpose of its own"
    return ""


def rules_out_training(scope: str) -> bool:
    return bool(
        re.search(rf"{_NEGATION}[^.;]*\btrain|\btraining\W+(?:is\W+)?{_NEGATION}\W+(?:allow|permit)", scope.casefold())
    )


def _purposes(text: str) -> set[str]:
    parts = re.split(r"[,;/&+\n]|\band\b", text.casefold())
    return {" ".join(re.findall(r"\w+", part)) for part in parts} - {""}
