"""What each route takes: the query of a GET, or the JSON body of a POST."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, Json

from facemill.storage.steward.decisions import Action

Count = Annotated[int, Field(ge=0, le=2**40)]
Size = Annotated[int, Field(ge=0, le=2**24)]


class PageRequest(BaseModel):
    snapshot: Count | None = None
    """The one on the steward's screen."""


class ListRequest(PageRequest):
    start: Count = 0
    count: int = Field(0, ge=0, le=200)
    text: str = ""


class PeopleRequest(ListRequest):
    sort: Literal["doubt", "most", "fewest", "source"] = "doubt"
    new: bool = False


class PersonRequest(PageRequest):
    id: str


class SampleRequest(PageRequest):
    file: str
    offset: Count


class FaceRequest(SampleRequest):
    size: Size


class FacesRequest(PageRequest):
    places: Json[list[tuple[str, Count, Size]]]
    """The file, offset and size of each."""


class DecideRequest(PageRequest):
    action: Action
    targets: list[str]
    licence: str = ""
    why: str = ""


class UndoRequest(PageRequest):
    number: Count


class ApproveRequest(BaseModel):
    snapshot: int = Field(ge=1, le=2**40)
    """Required, so that a steward approves only what they have seen."""
    why: str = ""
