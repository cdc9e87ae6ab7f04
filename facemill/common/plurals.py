"""Counts in sentences. Each phrase is given with its noun first, in the plural."""

import re


def agreeing(count: int, phrase: str) -> str:
    if count != 1:
        return phrase
    noun, space, rest = phrase.partition(" ")
    return re.sub(r"s$", "", re.sub(r"ies$", "y", noun.replace("people", "person"))) + space + rest


def counted(count: int, phrase: str) -> str:
    return f"{count:,} {agreeing(count, phrase)}"
