"""Reading the licence that a site states. Whatever is not fully understood is unknown."""

import re

from facemill.pipelines.crawl.settings import Licence

_DEED = re.compile(r"https?://(?:www\.)?creativecommons\.org/(?:licenses|publicdomain)/([a-z-]+)(?:/[\w./-]*)?")
_DEEDS = {"zero": "cc0", "mark": "public domain", "publicdomain": "public domain"}
_TERMS = {
    r"attribution": "by",
    r"share\W?alike": "sa",
    r"non\W?commercial": "nc",
    r"no\W?deriv(?:ative works|atives|s)": "nd",
    r"\bcc\W?(?:0|zero)\b|commons zero|public domain dedication": "cc0",
    r"public\W?domain": "pd",
}
_FILLER = {"creative", "commons", "cc", "license", "licence", "reuse", "allowed", "mark"}
_FILLER |= {"international", "unported", "generic", "universal"}
_LICENCES: dict[str, Licence] = {
    "cc0": "cc0",
    "pd": "public-domain",
    "by": "cc-by",
    "by sa": "cc-by-sa",
    "by nc": "cc-by-nc",
    "by nc sa": "cc-by-nc-sa",
    "by nd": "cc-by-nd",
    "by nc nd": "cc-by-nc-nd",
}


def recognise(stated: str) -> Licence | None:
    """The licence that a name, a short form or a deed's address stands for.

    One word outside the licences' own vocabulary makes it unknown, so "not Creative Commons" and
    "CC BY, except the footage" are never taken for open.
    """
    text = stated.strip().lower()
    if deed := _DEED.fullmatch(text):
        text = _DEEDS.get(deed[1], deed[1])
    for pattern, term in _TERMS.items():
        text = re.sub(pattern, f" {term} ", text)
    words = {word for word in re.findall(r"\w+", text) if not word.isdigit()} - _FILLER
    return _LICENCES.get(" ".join(sorted(words)))
