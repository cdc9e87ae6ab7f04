"""From listed photos to the work that a dataset still needs of them."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from facemill.pipelines.intake import Intake, id_of, printable
from facemill.pipelines.photos.labels import Photo
from facemill.pipelines.photos.people import TERMS, People, Person
from facemill.storage.commit import Draft, commit
from facemill.storage.records import Outcome, Source
from facemill.storage.status import Problem


@dataclass(frozen=True)
class Shot:
    """A photo with its ledger row and its label."""

    photo: Photo
    source: Source
    identity_id: str
    donors: tuple[Path, ...] = ()
    """Pictures of the same pose, whose face may stand in if none is found here."""


class Plan:
    """The photos of one folder, as the dataset sees them. `place` gives their `folder` and `collection`."""

    def __init__(self, intake: Intake, photos: Sequence[Photo], kind: str, place: dict[str, str]) -> None:
        self._intake, self._place, self._people = intake, place, People(intake.base)
        by_origin = {printable(photo.path): photo for photo in photos}
        self._found: list[tuple[Photo, Source]] = []
        sources = deque(intake.identify([photo.path for photo in photos], kind))
        while sources:  # each is let go as its copy is made, since a row takes 3 kB
            source = sources.popleft()
            if (photo := by_origin[source.origin]).sha256 in ("", source.content_sha256):
                self._found.append((photo, source.model_copy(update=self._terms(source.source_id) | photo.terms)))
            else:
                self._report(source, "it is not the picture that its sidecar describes; copy it again", "failed")

    def shots(self, recipe: str, refused: frozenset[str] = frozenset()) -> list[Shot]:
        """Each distinct photo that has one clear label, but for the `refused` people's. The report has the rest."""
        found = [(photo, source) for photo, source in self._found if photo.person not in refused]
        by_person, by_content = defaultdict(list), defaultdict(list)
        for photo, source in found:
            by_person[photo.person].append(source)
            by_content[source.source_id].append((photo, source))
        people = self._people.recognise(by_person, self._place)
        erased = self._people.erased
        # An erased name is barred, but the folder may have been renamed since.
        gone = {
            photo.person for photo, source in found if source.source_id in erased and not people[photo.person].known
        }
        shots = []
        for copies in by_content.values():
            owner = self._owner(copies, people)
            kept = next((copy for copy in copies if people[copy[0].person].pseudonym == owner), None)
            for photo, source in copies:
                if photo.person in gone and source.source_id not in erased:
                    self._report(source, "it is filed with photos of a person who was erased")
                elif kept is None or people[photo.person].pseudonym != owner:
                    self._report(source, "the same photo is filed under another person too")
                elif photo is kept[0]:
                    shots.append(self._shot(photo, source, people[photo.person], recipe))
                elif photo.labels != kept[0].labels:
                    self._report(source, f"it is the same photo as {kept[0].path.name}, with other labels")
                else:
                    self._intake.report.funnel.drop("photos", "copies of another in the folder")
        return shots

    def update_terms(self, operation: str) -> None:
        """Bring the licence, consent and collection of stored photos up to date. Their samples stay as they are."""
        collection, updates = self._place.get("collection"), {}
        for photo, source in self._found:
            if (row := self._people.rows.get(source.source_id)) and row["person"] == photo.person:
                moved = collection and collection != row["details"].get("collection")
                if moved or any(row[name] != value for name, value in photo.terms.items()):
                    updates[source.source_id] = photo.terms

        def change(draft: Draft) -> None:
            for_all = {"collection": collection} if collection else {}
            rows = zip(*draft.base.ledger(["source_id", "details"]).to_pydict().values(), strict=True)
            draft.set_fields(
                {
                    id_: updates[id_] | {"details": _text(json.loads(details or "{}") | for_all)}
                    for id_, details in rows
                    if id_ in updates
                }
            )

        if updates:
            commit(self._intake.dataset, operation, change)
            self._intake.report.notes.append(f"Photos whose licence, consent or collection changed: {len(updates):,}.")

    def _owner(self, copies: list[tuple[Photo, Source]], people: dict[str, Person]) -> str | None:
        """Whose photo it is. A stored one changes hands only if it has left the place that it was taken from."""
        claims = {people[photo.person].pseudonym for photo, _ in copies}
        if row := self._people.rows.get(copies[0][1].source_id):
            stored: str = row["details"]["pseudonym"]
            if stored in claims:
                return stored
            if row["origin"] not in [source.origin for _, source in copies] and Path(row["origin"]).exists():
                return stored
        return claims.pop() if len(claims) == 1 else None

    def _terms(self, source_id: str) -> dict[str, Any]:
        row = self._people.rows.get(source_id)
        return {name: row[name] for name in TERMS} if row else {}

    def _shot(self, photo: Photo, source: Source, person: Person, recipe: str) -> Shot:
        # What an earlier run was told still holds, so that leaving out --labels does not turn infrared into visible.
        earlier = self._people.rows.get(source.source_id, {}).get("details", {})
        photo.labels = earlier.get("labels", {}) | photo.labels
        own = {"pseudonym": person.pseudonym, "labels": photo.labels}
        update = {
            "person": photo.person,
            "group": person.group,
            "split": photo.labels.get("split", ""),
            "details": _text(own | {name: value or earlier.get(name, "") for name, value in self._place.items()}),
            "recipe": id_of(_text([recipe, own, photo.details])),
        }
        return Shot(photo, source.model_copy(update=update), person.identity_id)

    def _report(self, source: Source, reason: str, outcome: Outcome = "refused") -> None:
        problem = Problem(source_id=source.source_id, origin=source.origin, outcome=outcome, reason=reason)
        self._intake.report.problems.append(problem)


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
