"""From listed photos to the work that a dataset still needs of them."""

import json
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from facemill.pipelines.files import printable
from facemill.pipelines.intake import Intake
from facemill.pipelines.photos.labels import Photo
from facemill.pipelines.photos.people import TERMS, FolderPeople, KnownPerson
from facemill.pipelines.recipes import Recipes
from facemill.storage.commit import Draft, commit
from facemill.storage.kinds import KindName
from facemill.storage.records import Outcome, Source
from facemill.storage.steward.erased import load_erased

T = TypeVar("T")


@dataclass(frozen=True)
class LabelledPhoto:
    """A photo with its ledger row and its label."""

    photo: Photo
    source: Source
    identity_id: str
    pseudonym: str
    donors: tuple[Path, ...] = ()
    """Pictures of the same pose, whose face may stand in if none is found here."""


class PhotoPlan:
    """The photos of one folder, as the dataset sees them. `place` has the folder, its collection and its options."""

    def __init__(
        self, intake: Intake, people: FolderPeople, photos: Sequence[Photo], kind: KindName, place: dict[str, str]
    ) -> None:
        self._intake, self._people, self._place = (
            intake,
            people,
            {name: value for name, value in place.items() if value},
        )
        self._updates: dict[str, dict[str, Any]] = defaultdict(dict)
        """Changes to stored ledger rows. That of `details` is merged into them."""
        by_origin = {printable(photo.path): photo for photo in photos}
        self._found: list[tuple[Photo, Source]] = []
        sources = deque(intake.identify([photo.path for photo in photos], kind))
        while sources:  # each is let go as its copy is made, since a row takes 3 kB
            source = sources.popleft()
            if (photo := by_origin[source.origin]).sha256 in ("", source.content_sha256):
                self._found.append((photo, self._with_what_is_stored(photo, source)))
            else:
                self._report(source, "it is not the picture that its sidecar describes; copy it again", "failed")

    def leave_out_new(self, reason: str) -> None:
        for _, source in self._found:
            if source.source_id not in self._intake.stored:
                self._report(source, reason, "failed")
        self._found = [found for found in self._found if found[1].source_id in self._intake.stored]

    def rows_of(self, name: str, consent_reference: str) -> list[dict[str, Any]]:
        """The stored rows of whoever has this name here, or has these photos under it."""
        own = (self._people.rows.get(source.source_id) for photo, source in self._found if photo.person == name)
        pseudonyms = {row["details"]["pseudonym"] for row in own if row and row["person"] == name}
        named = self._people.rows_named(name, self._place, consent_reference)
        return named + [row for pseudonym in pseudonyms for row in self._people.rows_of(pseudonym)]

    def withdrawn(self, references: Mapping[str, str]) -> set[str]:
        """Those of these people whose consent, by its reference, is stored as withdrawn."""
        ended = {
            (row["person"], row["consent_reference"]) for row in self._people.rows.values() if row["consent_withdrawn"]
        }
        return {name for name, reference in references.items() if (name, reference) in ended}

    def withdraw(self, rows: Sequence[dict[str, Any]]) -> None:
        for row in rows:
            self._update(row, consent_withdrawn=True)

    def labelled(self, refused: Collection[str] = ()) -> list[LabelledPhoto]:
        """Each distinct photo that has one clear label, but for the `refused` people's. The report has the rest."""
        found = [(photo, source) for photo, source in self._found if photo.person not in refused]
        by_person, by_content = defaultdict(list), defaultdict(list)
        for photo, source in found:
            by_person[photo.person].append(source)
            by_content[source.source_id].append((photo, source))
        people = self._people.recognise(by_person, self._place)
        erased = self._people.erased
        # An erased name is denied, but the folder may have been renamed since.
        gone = {
            photo.person for photo, source in found if source.source_id in erased and not people[photo.person].known
        }
        labelled = []
        for copies in by_content.values():
            owner = self._owner(copies, people)
            kept = next((copy for copy in copies if people[copy[0].person].pseudonym == owner), None)
            for photo, source in copies:
                if photo.person in gone and source.source_id not in erased:
                    self._report(source, "it is filed with photos of a person who was erased")
                elif kept is None or people[photo.person].pseudonym != owner:
                    self._report(source, "the same photo is filed under another person too")
                elif photo is kept[0]:
                    labelled.append(self._label(photo, source, people[photo.person]))
                elif photo.labels != kept[0].labels:
                    self._report(source, f"it is the same photo as {kept[0].path.name}, with other labels")
                else:
                    self._intake.report.funnel.drop("photos", "copies of another in the folder")
        return labelled

    def needed(self, labelled: Sequence[LabelledPhoto], recipes: Recipes[T]) -> list[tuple[T, list[LabelledPhoto]]]:
        """The photos to build, by what builds them."""
        by_recipe: dict[str, list[LabelledPhoto]] = defaultdict(list)
        for item in labelled:
            id_, own = item.source.source_id, {"pseudonym": item.pseudonym, "labels": item.photo.labels}
            stored, row = self._intake.settings_of(id_), self._people.rows.get(id_)
            relabelled = row is not None and any(row["details"].get(name) != value for name, value in own.items())
            if self._intake.needs(item.source, relabelled or recipes.outdate(stored)):
                source = recipes.of(stored).mark(item.source, _text([own, item.photo.details]))
                by_recipe[stored].append(replace(item, source=source))
        return [(recipes.of(stored).maker, items) for stored, items in by_recipe.items()]

    def update_ledger(self, operation: str) -> None:
        """Bring the names, terms and folder of stored photos up to date. Their samples stay as they are."""
        for row in self._people.rows.values():
            if row["details"].get("folder") == self._place["folder"]:
                self._update(row, details=self._place)

        def change(draft: Draft) -> None:
            erased, changes = load_erased(self._intake.dataset), {}
            for id_, kind, details in zip(
                *draft.base.ledger(["source_id", "kind", "details"]).to_pydict().values(), strict=True
            ):
                if (update := self._updates.get(id_)) and not erased.denies_name(kind, update.get("person", "")):
                    changes[id_] = update | {"details": _text(json.loads(details or "{}") | update.get("details", {}))}
            draft.set_fields(changes)

        if self._updates and commit(self._intake.dataset, operation, change).number != self._intake.base.number:
            self._intake.report.notes.append(
                f"Photos whose person's name, terms, folder or options changed: {len(self._updates):,}."
            )

    def _with_what_is_stored(self, photo: Photo, source: Source) -> Source:
        """What an earlier run was told still holds, so that leaving out --labels changes no person and no spectrum."""
        if not (row := self._people.rows.get(source.source_id)):
            return source.model_copy(update=photo.terms)
        photo.labels = row["details"].get("labels", {}) | photo.labels
        if row["details"]["stated"] and row["person"] and not photo.stated and row["kind"] == "photo":
            photo.person, photo.stated = row["person"], True
        terms = {name: row[name] for name in TERMS} | photo.terms
        if terms["consent_reference"] != row["consent_reference"]:  # only a new consent ends a withdrawal
            terms["consent_withdrawn"] = False
        if row["person"] == photo.person:
            self._update(row, **terms)
        return source.model_copy(update=terms)

    def _update(self, row: dict[str, Any], details: dict[str, Any] | None = None, **fields: Any) -> None:
        if changed := {name: value for name, value in fields.items() if row[name] != value}:
            self._updates[row["source_id"]] |= changed
        if details and not details.items() <= row["details"].items():
            update = self._updates[row["source_id"]]
            update["details"] = {"stated": row["details"]["stated"]} | update.get("details", {}) | details

    def _owner(self, copies: list[tuple[Photo, Source]], people: dict[str, KnownPerson]) -> str | None:
        """Whose photo it is. A stored one changes hands only if it has left the place that it was taken from."""
        claims = {people[photo.person].pseudonym for photo, _ in copies}
        if row := self._people.rows.get(copies[0][1].source_id):
            stored: str = row["details"]["pseudonym"]
            if stored in claims:
                return stored
            if row["origin"] not in [source.origin for _, source in copies] and Path(row["origin"]).exists():
                return stored
        return claims.pop() if len(claims) == 1 else None

    def _label(self, photo: Photo, source: Source, person: KnownPerson) -> LabelledPhoto:
        details: dict[str, Any] = {"pseudonym": person.pseudonym, "labels": photo.labels, "stated": photo.stated}
        if row := self._people.rows.get(source.source_id):
            details = row["details"] | details
            has_moved = row["origin"] != source.origin and not Path(row["origin"]).exists()
            if row["person"] and row["details"]["pseudonym"] == person.pseudonym:
                terms = {name: getattr(source, name) for name in TERMS}
                shared = {"collection": self._place["collection"]} if "collection" in self._place else {}
                place = self._place if has_moved or row["details"].get("folder") == self._place["folder"] else shared
                self._update(row, place | {"stated": photo.stated}, person=photo.person, **terms)
        update = {
            "person": photo.person,
            "group": person.group,
            "split": photo.labels.get("split", ""),
            "details": _text(details | self._place),
        }
        return LabelledPhoto(photo, source.model_copy(update=update), person.identity_id, person.pseudonym)

    def _report(self, source: Source, reason: str, outcome: Outcome = "refused") -> None:
        self._intake.tally.add_problem(source.source_id, source.origin, outcome, reason)


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
