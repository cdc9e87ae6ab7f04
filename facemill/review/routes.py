"""The route table: for each method and path, what the request must hold and which handler answers it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from facemill.review import requests
from facemill.review.handlers import ASSETS, Handlers, Response
from facemill.review.summary import SECTIONS

R = TypeVar("R", bound=BaseModel)


@dataclass(frozen=True)
class Route(Generic[R]):
    request: type[R]
    handler: Callable[[Handlers, R], Response]


ROUTES: dict[tuple[str, str], Route[Any]] = {
    ("GET", ""): Route(requests.PageRequest, Handlers.page),
    ("GET", "state"): Route(requests.PageRequest, Handlers.state),
    ("GET", "people"): Route(requests.PeopleRequest, Handlers.people),
    ("GET", "person"): Route(requests.PersonRequest, Handlers.person),
    ("GET", "sources"): Route(requests.ListRequest, Handlers.sources),
    ("GET", "sample"): Route(requests.SampleRequest, Handlers.sample),
    ("GET", "frame"): Route(requests.SampleRequest, Handlers.frame),
    ("GET", "face"): Route(requests.FaceRequest, Handlers.face),
    ("GET", "faces"): Route(requests.FacesRequest, Handlers.faces),
    ("POST", "decide"): Route(requests.DecideRequest, Handlers.decide),
    ("POST", "undo"): Route(requests.UndoRequest, Handlers.undo),
    ("POST", "apply"): Route(requests.PageRequest, Handlers.apply),
    ("POST", "approve"): Route(requests.ApproveRequest, Handlers.approve),
    **{
        ("GET", f"section/{name}"): Route(requests.PageRequest, partial(Handlers.section, name=name))
        for name in SECTIONS
    },
    **{("GET", f"static/{name}"): Route(requests.PageRequest, partial(Handlers.static, name=name)) for name in ASSETS},
}
