"""The handlers that only read. The server has checked the token by the time a request gets here."""

import threading
from base64 import b64encode
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from pathlib import PurePath

import pyarrow.compute as pc
from pydantic_core import to_json

from facemill.common.errors import FacemillError
from facemill.review import requests
from facemill.review.effects import decision_card, effect, erasure_preview
from facemill.review.findings import Audit, findings, side_by_side, unsettled
from facemill.review.sheets import Row
from facemill.review.summary import SECTIONS, dataset_name, progress_card, section, templates
from facemill.review.view import TAKES_FACES, SnapshotView
from facemill.storage.dataset import Dataset
from facemill.storage.purposes import today
from facemill.storage.shards import tally
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.checked import CheckedMarks
from facemill.storage.steward.decisions import Decision, entry_of, pending, states
from facemill.storage.steward.preview import faces_now

_STATIC = files("facemill.review") / "static"
_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}
HTML, _JPEG = "text/html; charset=utf-8", "image/jpeg"
_DESCRIBED = {"number", "action", "who", "when", "why", "licence", "where", "samples"}
ASSETS = sorted(file.name for file in _STATIC.iterdir() if PurePath(file.name).suffix in _TYPES)


@dataclass(frozen=True)
class Response:
    body: bytes
    content_type: str = "application/json"

    @classmethod
    def json(cls, value: object) -> "Response":
        return cls(to_json(value, inf_nan_mode="null"))


class Reading:
    """A handler raises `FileNotFoundError` for what is not there."""

    def __init__(self, dataset: Dataset, who: str) -> None:
        self.dataset, self.who = dataset, who
        self._made_for = dataset.head().number, today()
        self._view = SnapshotView(dataset.snapshot())
        self._switching = threading.Lock()
        self.marks, self.audit = CheckedMarks(dataset), Audit()
        self._findings = lru_cache(1)(lambda view, _: findings(view, self.audit.report))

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
            who=self.who,
            scripts=[name for name in ASSETS if name.endswith(".js")],
            contents=section(view, "contents"),
        )
        return Response(page.encode(), HTML)

    def section(self, request: requests.PageRequest, name: str) -> Response:
        return Response(section(self.view(request.snapshot), name).encode(), HTML)

    def progress(self, request: requests.PageRequest) -> Response:
        return Response(progress_card(self.view(request.snapshot), self.marks.digests(fresh=True)).encode(), HTML)

    def state(self, request: requests.PageRequest) -> Response:
        return self._state(request.snapshot)

    def people(self, request: requests.PeopleRequest) -> Response:
        people = self.view(request.snapshot).people
        return Response.json(people.page(request, self.marks.digests()))

    def around(self, request: requests.AroundRequest) -> Response:
        return Response.json(self.view(request.snapshot).people.around(request, request.id, self.marks.digests()))

    def present(self, request: requests.LabelsRequest) -> Response:
        index = self.view(request.snapshot).index()
        return Response.json(index.ids.filter(index.is_in(request.ids)).to_pylist())

    def person(self, request: requests.PersonRequest) -> Response:
        view, checked = self.view(request.snapshot), self.marks.digests()
        return Response.json(view.person(request.id, checked) | {"progress": view.people.progress(checked)})

    def sources(self, request: requests.SourcesRequest) -> Response:
        view = self.view(request.snapshot)
        return Response.json(view.listed_sources(request.start, request.count, request.text, request.only))

    def licences(self, request: requests.SourcesRequest) -> Response:
        """Of all the sources listed that have samples."""
        rows = self.view(request.snapshot).filtered_sources(request.text, request.only)
        rows = rows.filter(pc.greater(rows["samples"], 0))
        return Response.json({"ids": rows["source_id"].to_pylist(), "licences": list(tally(rows["licence"]).items())})

    def finding(self, request: requests.ListRequest) -> Response:
        view, audit = self.view(request.snapshot), self.audit.status()
        waiting = pending(self.dataset, view.snapshot)
        found = unsettled(view, self._findings(view, audit["snapshot"]), waiting, self.marks.digests())
        place = request.start % len(found) if found else 0
        shown = side_by_side(view, found[place]) if found else None
        return Response.json({"total": len(found), "place": place, "finding": shown, "audit": audit})

    def audit_status(self, _: requests.PageRequest) -> Response:
        return Response.json(self.audit.status())

    def decisions(self, _: requests.PageRequest) -> Response:
        return Response.json(
            [
                _described(each.decision) | {"state": each.state, "note": each.note, "can_restore": each.can_restore}
                for each in states(self.dataset)
            ]
        )

    def decision(self, request: requests.DecisionRequest) -> Response:
        return Response.json(decision_card(self.view(request.snapshot), entry_of(self.dataset, request.number)))

    def targets(self, request: requests.DecisionRequest) -> Response:
        """What a waiting decision is about in this snapshot, which may be a later one than its author saw."""
        view, decision = self.view(request.snapshot), entry_of(self.dataset, request.number)
        if decision.action == "merge":
            labels = pc.unique(faces_now(view.snapshot, decision)["identity_id"])
            return Response.json({"ids": labels.to_pylist(), "keys": []})
        keys = view.keys_of(decision) if decision.action in TAKES_FACES else []
        return Response.json({"ids": decision.targets, "keys": keys})

    def effect(self, request: requests.EffectRequest) -> Response:
        return Response.json(effect(self.view(request.snapshot), request.action, request.targets, request.people))

    def erasure(self, request: requests.ErasureRequest) -> Response:
        return Response.json(erasure_preview(self.dataset, request.option, request.value))

    def sample(self, request: requests.SampleRequest) -> Response:
        return Response.json(self.view(request.snapshot).sample(request.file, request.offset))

    def frame(self, request: requests.SampleRequest) -> Response:
        from facemill.review.frames import source_frame

        return Response(source_frame(self.view(request.snapshot).sample(request.file, request.offset)), _JPEG)

    def face(self, request: requests.FaceRequest) -> Response:
        return Response(self.view(request.snapshot).pictures([(request.file, request.offset, request.size)])[0], _JPEG)

    def faces(self, request: requests.FacesRequest) -> Response:
        return Response.json([b64encode(jpeg) for jpeg in self.view(request.snapshot).pictures(request.places)])

    def _state(self, shown: int | None, **outcome: object) -> Response:
        newest, gone = self.dataset.numbers()[-1], False
        if shown and shown != newest:
            try:
                self.dataset.snapshot(shown)
            except FacemillError:  # an erasure or a clean-up took its files
                gone = True
        records = {"pending": list(map(_described, pending(self.dataset))), "approvals": approvals(self.dataset)}
        return Response.json({"newest": newest, "gone": gone, "outcome": outcome, **records})


def _described(decision: Decision) -> Row:
    """Without its targets, which can be thousands."""
    restores = {"restores": int(decision.targets[0])} if decision.action == "restore" else {}
    return decision.model_dump(include=_DESCRIBED) | {"count": len(decision.targets)} | restores
