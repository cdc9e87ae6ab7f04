"""What each route takes: the query of a GET, or the JSON body of a POST."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, Json, StringConstraints

from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.steward.decisions import Action

Count = Annotated[int, Field(ge=0, le=2**40)]
Size = Annotated[int, Field(ge=0, le=2**24)]
Text = Annotated[str, StringConstraints(strip_whitespace=True)]


class PageRequest(BaseModel):
    snapshot: Count | None = None
    """The one on the steward's screen."""


class ListRequest(PageRequest):
    start: Count = 0
    count: int = Field(0, ge=0, le=200)


class PeopleFilter(PageRequest):
    text: Text = ""
    sort: Literal["doubt", "most", "fewest", "source"] = "doubt"
    new: bool = False
    progress: Literal["", "unchecked", "checked"] = ""
    where: str = ""
    main_subject: bool = False
    distinct: bool = False
    min_per_person: int | None = None
    max_per_person: int | None = None

    def selection(self) -> SelectionSettings:
        return SelectionSettings(**self.model_dump(include=set(SelectionSettings.model_fields)))


class PeopleRequest(PeopleFilter, ListRequest):
    at: str = ""
    """The person to resume at, if they are listed."""


class AroundRequest(PeopleFilter):
    id: str


class RejectMatchingRequest(PeopleFilter):
    samples: Count
    """How many the confirmation showed."""
    why: str = ""


class SourcesRequest(ListRequest):
    text: Text = ""
    only: Literal["", "unlicensed", "changed"] = ""


class PersonRequest(PageRequest):
    id: str


class LabelsRequest(PageRequest):
    ids: list[str]


class CheckRequest(LabelsRequest):
    checked: bool


class SampleRequest(PageRequest):
    file: str
    offset: Count


class FaceRequest(SampleRequest):
    size: Size


class FacesRequest(PageRequest):
    places: Json[list[tuple[str, Count, Size]]]
    """The file, offset and size of each."""


class DismissRequest(PageRequest):
    mark: str = Field(pattern="^[0-9a-f]{16}$")
    dismissed: bool = True


class ErasureRequest(PageRequest):
    option: Literal["source", "person", "subject", "name"]
    value: str


class EffectRequest(PageRequest):
    action: Action
    targets: list[str]
    people: list[str] = []


class DecideRequest(PageRequest):
    action: Action
    targets: list[str]
    licence: str = ""
    why: str = ""


class DecisionRequest(PageRequest):
    number: Count


class ApplyRequest(PageRequest):
    numbers: list[Count]
    """The decisions that the confirmation showed."""


class ApproveRequest(BaseModel):
    snapshot: int = Field(ge=1, le=2**40)
    """Required, so that a steward approves only what they have seen."""
    why: str = ""
