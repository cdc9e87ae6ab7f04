"""Plain folders of captures, which CSV files describe: a row for each shot, with consent there or in a second file."""

from collections import defaultdict
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from pathlib import Path

from facemill.capture.records import Consent
from facemill.pipelines.photos.folder import Folder, loosely
from facemill.pipelines.photos.labels import COLUMNS, Photo, read_labels
from facemill.pipelines.sheets import NoHeaderError, Row, folded, read_sheet

_COLUMNS = {name: others for name, others in COLUMNS.items() if name != "split"} | {
    "name": ("id",),
    "consent": ("consented", "consent given", "consent status"),
    "withdrawn": ("consent withdrawn", "revoked", "consent revoked"),
    "reference": ("consent reference", "consent ref", "consent id", "consent form", "consent number", "consent no"),
    "scope": ("consent scope", "purpose"),
    "expires": (
        *(f"{start}{end}" for start in ("", "consent ") for end in ("expiry", "expiry date", "expiration", "until")),
        *("consent expires", "expires on", "expiration date", "valid until", "consent valid until"),
    ),
}
_YES = frozenset(["yes", "y", "true", "1", "x", "given", "signed", "granted", "ok"])
_NO = frozenset(["no", "n", "false", "0", "none", "na", "null", "tbd", "pending", "missing", "unknown"])
_WITHDRAWN = frozenset(["withdrawn", "revoked", "refused", "declined", "denied"])


class Sheets:
    """What the rows of some CSV files say of a folder's pictures."""

    def __init__(self, folder: Folder, paths: Sequence[Path], *, named: bool) -> None:
        self.photos: dict[str, Photo] = {}
        self.missing: list[Row] = []
        """Rows whose picture is not there."""
        self.unread: list[Path] = []
        self._rows: dict[str, list[Row]] = defaultdict(list)
        # A subject's folder keeps the leading zeros that a spreadsheet drops.
        self._spellings = {loosely(part): part for name in folder.pictures for part in name.split("/")[:-1]}
        for path in paths:
            try:
                rows = read_sheet(path, _COLUMNS)
            except NoHeaderError:
                if named:
                    raise
                self.unread.append(path)
                continue
            inside = path.parent != folder.root and path.is_relative_to(folder.root)
            for row in rows:
                self._take(row, folder, f"{path.parent.relative_to(folder.root).as_posix()}/" if inside else "")

    def _take(self, row: Row, folder: Folder, within: str) -> None:
        subject = row.cells["person"] = row["person"] if "person" in row.cells else row["name"]
        name = folder.find(row, within) if row["file"] else None
        if name and not subject:
            if "/" not in name:
                raise row.error(f"{name} has no subject, and is in no subject's folder.")
            subject = (
                name.removeprefix(within).partition("/")[0] if "/" in name.removeprefix(within) else name.split("/")[-2]
            )
        subject = self._spellings.setdefault(loosely(subject), subject)
        self._rows[subject].append(row)
        if not name:
            self.missing += [row] if row["file"] and subject else []
            return
        try:
            photo = Photo(folder.pictures[name], subject, read_labels(row.cells))
        except ValueError as error:
            raise row.error(str(error)) from error
        if "spectrum" not in photo.labels:
            raise row.error(f"{name} has no spectrum, and none is assumed. Write visible, infrared, full or another.")
        if self.photos.setdefault(name, photo) != photo:
            raise row.error(f"{name} has an earlier row, with another subject or other labels.")

    def withdrawals(self) -> dict[str, str]:
        """The subjects who have withdrawn, with or without shots here, each with the reference of the consent."""
        withdrawn = filter(self.withdrawal, self._rows)
        return {subject: max(row["reference"] for row in self._rows[subject]) for subject in withdrawn if subject}

    def withdrawal(self, subject: str) -> Row | None:
        for row in self._rows[subject]:
            answers = {folded(row["consent"]), folded(row["reference"])}
            if answers & _WITHDRAWN or folded(row["withdrawn"]) not in {"", *_NO}:
                return row
        return None

    def consent(self, subject: str) -> Consent:
        """It need be written on one of the subject's rows only. Raises `NoConsentError` if there is none."""
        rows = self._rows[subject]
        if withdrawal := self.withdrawal(subject):
            raise NoConsentError(f"consent was withdrawn or refused ({withdrawal.path.name}, line {withdrawal.line})")
        for row in rows:
            agreed = folded(row["consent"]) in _YES or "reference" not in row.cells
            if row["consent"] and (folded(row["consent"]) in _NO or not agreed):
                raise NoConsentError(f"consent is given as '{row['consent']}' ({row.path.name}, line {row.line})")
        references = {row["reference"] if "reference" in row.cells else row["consent"] for row in rows}
        stated: dict[str, AbstractSet[object]] = {
            "reference": {text for text in references if folded(text) not in {"", *_NO, *_YES - {"1"}}},
            "scope": {row["scope"] for row in rows if folded(row["scope"]) not in {"", *_NO}},
            "expires": {row.date("expires") for row in rows if folded(row["expires"]) not in {"", *_NO}},
        }
        if not any(stated.values()):
            raise NoConsentError(
                "there is no consent record (columns consent_reference, consent_scope, consent_expires)"
            )
        for name, values in stated.items():
            if len({str(value).casefold() for value in values}) > 1:
                raise NoConsentError(f"the rows disagree on consent_{name}: {', '.join(sorted(map(str, values)))}")
        return Consent.model_validate({name: min(values, key=str) for name, values in stated.items() if values})


class NoConsentError(Exception):
    """The message is the cause."""
