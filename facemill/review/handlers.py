"""The handler of each route. The server has checked the token by the time a request gets here."""

import threading
from base64 import b64encode
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePath

from pydantic_core import to_json

from facemill.common.errors import FacemillError
from facemill.pipelines.workers import allowed_cores
from facemill.review import requests
from facemill.review.summary import SECTIONS, dataset_name, section, templates
from facemill.review.view import SnapshotView
from facemill.storage.dataset import Dataset
from facemill.storage.purposes import today
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.approvals import approvals, approve
from facemill.storage.steward.decisions import decide, pending, undo

_STATIC = files("facemill.review") / "static"
_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}
_HTML, _JPEG = "text/html; charset=utf-8", "image/jpeg"
ASSETS = sorted(file.name for file in _STATIC.iterdir() if PurePath(file.name).suffix in _TYPES)


@dataclass(frozen=True)
class Response:
    body: bytes
    content_type: str = "application/json"

    @classmethod
    def json(cls, value: object) -> "Response":
        return cls(to_json(value, inf_nan_mode="null"))


class Handlers:
    """A handler raises `FileNotFoundError` for what is not there."""

    def __init__(self, dataset: Dataset, who: str) -> None:
        self.dataset, self._who = dataset, who
        self._made_for = dataset.head().number, today()
        self._view = SnapshotView(dataset.snapshot())
        self._switching, self._writing = threading.Lock(), threading.Lock()

    def view(self, number: int | None) -> SnapshotView:
        """The snapshot numbered, or else the newest. Only the one last asked for is kept.

        Consent changes with a commit or with the date, also for the faces of an older snapshot.
        """
        newest = self.dataset.numbers()[-1]
        number, now = number or newest, (newest, today())
        with self._switching:
            if self._view.snapshot.number != number or self._made_for != now:
                self._view, self._made_for = SnapshotView(self.dataset.snapshot(number), self._view), now
            return self._view

    def static(self, _: requests.PageRequest, name: str) -> Response:
        return Response((_STATIC / name).read_bytes(), _TYPES[PurePath(name).suffix])

    def page(self, request: requests.PageRequest) -> Response:
        view = self.view(request.snapshot)
        page = templates.get_template("page.html").render(
            name=dataset_name(view),
            snapshot=view.snapshot,
            sections=SECTIONS,
            who=self._who,
            scripts=[name for name in ASSETS if name.endswith(".js")],
            contents=section(view, "contents"),
        )
        return Response(page.encode(), _HTML)

    def section(self, request: requests.PageRequest, name: str) -> Response:
        return Response(section(self.view(request.snapshot), name).encode(), _HTML)

    def state(self, request: requests.PageRequest) -> Response:
        return self._state(request.snapshot)

    def people(self, request: requests.PeopleRequest) -> Response:
        view = self.view(request.snapshot)
        return Response.json(view.people(request.start, request.count, request.sort, request.text.strip(), request.new))

    def person(self, request: requests.PersonRequest) -> Response:
        return Response.json(self.view(request.snapshot).person(request.id))

    def sources(self, request: requests.ListRequest) -> Response:
        view = self.view(request.snapshot)
        return Response.json(view.listed_sources(request.start, request.count, request.text.strip()))

    def sample(self, request: requests.SampleRequest) -> Response:
        return Response.json(self.view(request.snapshot).sample(request.file, request.offset))

    def frame(self, request: requests.SampleRequest) -> Response:
        from facemill.review.frames import source_frame

        return Response(source_frame(self.view(request.snapshot).sample(request.file, request.offset)), _JPEG)

    def face(self, request: requests.FaceRequest) -> Response:
        return Response(self.view(request.snapshot).pictures([(request.file, request.offset, request.size)])[0], _JPEG)

    def faces(self, request: requests.FacesRequest) -> Response:
        return Response.json([b64encode(jpeg) for jpeg in self.view(request.snapshot).pictures(request.places)])

    def decide(self, request: requests.DecideRequest) -> Response:
        with self._writing:
            snapshot = self.view(request.snapshot).snapshot
            decide(snapshot, request.action, request.targets, self._who, request.why, licence=request.licence)
        return self._state(request.snapshot)

    def undo(self, request: requests.UndoRequest) -> Response:
        with self._writing:
            undo(self.dataset, request.number, self._who)
        return self._state(request.snapshot)

    def apply(self, request: requests.PageRequest) -> Response:
        with self._writing:
            done = apply_decisions(self.dataset, self._who)
        message = f"Decisions applied: {len(done.applied):,}. The dataset is at snapshot {done.snapshot}."
        if done.stale:
            numbers = ", ".join(str(decision.number) for decision in done.stale)
            message += f" Skipped, because their source was built again in the meantime: {numbers}."
        return self._state(request.snapshot, message)

    def approve(self, request: requests.ApproveRequest) -> Response:
        from facemill.flows.announce import announce
        from facemill.pipelines.people.link import vectors_for_approval

        with self._writing:
            snapshot = self.dataset.snapshot(request.snapshot)
            approve(snapshot, self._who, request.why, allowed_cores(), vectors_for_approval(snapshot))
            message = f"Snapshot {request.snapshot} is approved. {announce(self.dataset)}"
        return self._state(request.snapshot, message)

    def _state(self, shown: int | None, message: str = "") -> Response:
        newest, gone = self.dataset.numbers()[-1], False
        if shown and shown != newest:
            try:
                self.dataset.snapshot(shown)
            except FacemillError:  # an erasure or a clean-up took its files
                gone = True
        records = {"pending": pending(self.dataset), "approvals": approvals(self.dataset)}
        return Response.json({"newest": newest, "gone": gone, "message": message, **records})
