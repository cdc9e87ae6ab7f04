"""What the page can ask for and do. The server has checked the token by the time a request gets here."""

import threading
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, Json
from pydantic_core import to_json

from facemill.common.errors import FacemillError
from facemill.pipelines.workers import allowed_cores
from facemill.review.summary import SECTIONS, dataset_name, section, templates
from facemill.review.view import View
from facemill.storage.dataset import Dataset
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.approvals import approvals, approve
from facemill.storage.steward.decisions import Action, decide, pending, undo

_STATIC = files("facemill.review") / "static"
_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}
_HTML, _JPEG = "text/html; charset=utf-8", "image/jpeg"
Count = Annotated[int, Field(ge=0, le=2**40)]
Size = Annotated[int, Field(ge=0, le=2**24)]


@dataclass(frozen=True)
class Reply:
    body: bytes
    content_type: str = "application/json"


class Ask(BaseModel):
    """A request's query or JSON body."""

    snapshot: Count | None = None
    """The one on the steward's screen."""
    start: Count = 0
    count: int = Field(0, ge=0, le=200)
    sort: Literal["doubt", "most", "fewest", "source"] = "doubt"
    text: str = ""
    new: bool = False
    id: str = ""
    file: str = ""
    offset: Count = 0
    size: Size = 0
    places: Json[list[tuple[str, Count, Size]]] = []
    action: Action = "reject_sample"
    targets: list[str] = []
    licence: str = ""
    why: str = ""
    number: Count = 0


class Desk:
    def __init__(self, dataset: Dataset, who: str) -> None:
        self.dataset, self._who = dataset, who
        self._view = View(dataset.snapshot())
        self._switching, self._writing = threading.Lock(), threading.Lock()

    def view(self, number: int | None) -> View:
        """The snapshot numbered, or else the newest. Only the one last asked for is kept."""
        number = number or self.dataset.numbers()[-1]
        with self._switching:
            if self._view.snapshot.number != number:
                self._view = View(self.dataset.snapshot(number), self._view)
            return self._view

    def get(self, path: str, ask: Ask) -> Reply:
        """Raises `FileNotFoundError` for what there is not."""
        folder, _, name = path.rpartition("/")
        if folder == "static" and name in {file.name for file in _STATIC.iterdir()}:
            return Reply((_STATIC / name).read_bytes(), _TYPES[PurePath(name).suffix])
        if path == "state":
            return Reply(to_json(self._state(ask.snapshot)))
        view = self.view(ask.snapshot)
        if not path:
            facts = {"name": dataset_name(view), "snapshot": view.snapshot, "sections": SECTIONS, "who": self._who}
            scripts = sorted(file.name for file in _STATIC.iterdir() if file.name.endswith(".js"))
            page = templates.get_template("page.html").render(
                facts, scripts=scripts, contents=section(view, "contents")
            )
            return Reply(page.encode(), _HTML)
        if folder == "section" and name in SECTIONS:
            return Reply(section(view, name).encode(), _HTML)
        if path == "face":
            return Reply(view.pictures([(ask.file, ask.offset, ask.size)])[0], _JPEG)
        if path == "frame":
            from facemill.review.frames import source_frame

            return Reply(source_frame(view.sample(ask.file, ask.offset)), _JPEG)
        answers: dict[str, Callable[[], object]] = {
            "people": lambda: view.people(ask.start, ask.count, ask.sort, ask.text.strip(), ask.new),
            "person": lambda: view.person(ask.id),
            "sources": lambda: view.listed_sources(ask.start, ask.count, ask.text.strip()),
            "faces": lambda: [b64encode(picture) for picture in view.pictures(ask.places)],
            "sample": lambda: view.sample(ask.file, ask.offset),
        }
        if path not in answers:
            raise FileNotFoundError(path)
        return Reply(to_json(answers[path](), inf_nan_mode="null"))

    def post(self, path: str, ask: Ask) -> Reply:
        message = ""
        with self._writing:
            if path == "decide":
                decide(
                    self.view(ask.snapshot).snapshot, ask.action, ask.targets, self._who, ask.why, licence=ask.licence
                )
            elif path == "undo":
                undo(self.dataset, ask.number, self._who)
            elif path == "apply":
                message = self._apply()
            elif path == "approve" and ask.snapshot:
                from facemill.flows.announce import announce

                approve(self.dataset.snapshot(ask.snapshot), self._who, ask.why, allowed_cores())
                message = f"Snapshot {ask.snapshot} is approved. {announce(self.dataset)}"
            else:
                raise FileNotFoundError(path)
        return Reply(to_json(self._state(ask.snapshot) | {"message": message}))

    def _apply(self) -> str:
        done = apply_decisions(self.dataset, self._who)
        message = f"Decisions applied: {len(done.applied):,}. The dataset is at snapshot {done.snapshot}."
        if done.stale:
            numbers = ", ".join(str(decision.number) for decision in done.stale)
            message += f" Skipped, because their source was built again in the meantime: {numbers}."
        return message

    def _state(self, shown: int | None) -> dict[str, Any]:
        newest, gone = self.dataset.numbers()[-1], False
        if shown and shown != newest:
            try:
                self.dataset.snapshot(shown)
            except FacemillError:  # an erasure or a clean-up took its files
                gone = True
        return {"newest": newest, "gone": gone, "pending": pending(self.dataset), "approvals": approvals(self.dataset)}
