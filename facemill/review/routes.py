"""The route table: for each method and path, what the request must hold and which handler answers it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from facemill.review import requests
from facemill.review.handlers import Handlers
from facemill.review.reading import ASSETS, Response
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
    ("GET", "around"): Route(requests.AroundRequest, Handlers.around),
    ("POST", "present"): Route(requests.LabelsRequest, Handlers.present),
    ("GET", "sources"): Route(requests.SourcesRequest, Handlers.sources),
    ("GET", "licences"): Route(requests.SourcesRequest, Handlers.licences),
    ("GET", "finding"): Route(requests.ListRequest, Handlers.finding),
    ("GET", "audit"): Route(requests.PageRequest, Handlers.audit_status),
    ("GET", "decisions"): Route(requests.PageRequest, Handlers.decisions),
    ("GET", "decision"): Route(requests.DecisionRequest, Handlers.decision),
    ("GET", "targets"): Route(requests.DecisionRequest, Handlers.targets),
    ("POST", "effect"): Route(requests.EffectRequest, Handlers.effect),
    ("POST", "erasure"): Route(requests.ErasureRequest, Handlers.erasure),
    ("GET", "section/progress"): Route(requests.PageRequest, Handlers.progress),
    ("GET", "sample"): Route(requests.SampleRequest, Handlers.sample),
    ("GET", "frame"): Route(requests.SampleRequest, Handlers.frame),
    ("GET", "face"): Route(requests.FaceRequest, Handlers.face),
    ("GET", "faces"): Route(requests.FacesRequest, Handlers.faces),
    ("POST", "decide"): Route(requests.DecideRequest, Handlers.decide),
    ("POST", "reject-matching"): Route(requests.RejectMatchingRequest, Handlers.reject_matching),
    ("POST", "undo"): Route(requests.DecisionRequest, Handlers.undo),
    ("POST", "redo"): Route(requests.DecisionRequest, Handlers.redo),
    ("POST", "check"): Route(requests.CheckRequest, Handlers.check),
    ("POST", "dismiss"): Route(requests.DismissRequest, Handlers.dismiss),
    ("POST", "audit"): Route(requests.PageRequest, Handlers.start_audit),
    ("POST", "apply"): Route(requests.ApplyRequest, Handlers.apply),
    ("POST", "approve"): Route(requests.ApproveRequest, Handlers.approve),
    **{
        ("GET", f"section/{name}"): Route(requests.PageRequest, partial(Handlers.section, name=name))
        for name in SECTIONS
    },
    **{("GET", f"static/{name}"): Route(requests.PageRequest, partial(Handlers.static, name=name)) for name in ASSETS},
}
