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
    r"free of known copyright restrictions": "pd",  # PeerTube's name for the Public Domain Mark
}
# Before 4.0, licences were ported to jurisdictions, whose code or name follows the version.
_PORTS = (
    "am|ar|at|au|az|be|bg|br|ca|ch|cl|cn|co|cr|cz|de|dk|ec|ee|eg|es|fi|fr|ge|gr|gt|hk|hr|hu|ie|igo|il|in|it|jp|kr|lu"
    "|mk|mt|mx|my|nl|no|nz|pe|ph|pl|pr|pt|ro|rs|se|sg|si|th|tw|ug|uk|us|ve|vn|za|scotland|australia|austria|brazil"
    "|canada|france|germany|italy|japan|netherlands|new zealand|poland|spain|sweden|switzerland|united states"
)
_PORTED = re.compile(rf"(?<=\b[123]\.[015])[ _-](?:{_PORTS})(?: licen[cs]e)?$")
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
    text = _PORTED.sub("", text)
    for pattern, term in _TERMS.items():
        text = re.sub(pattern, f" {term} ", text)
    words = {word for word in re.findall(r"\w+", text) if not word.isdigit()} - _FILLER
    return _LICENCES.get(" ".join(sorted(words)))
