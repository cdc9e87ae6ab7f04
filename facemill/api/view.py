"""What `facemill.open` returns."""

import base64
import html
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from facemill.api.contact_sheet import PEOPLE, as_jpeg, contact_sheet
from facemill.common.errors import DamagedError, UsageError
from facemill.common.plurals import counted
from facemill.settings import Settings
from facemill.storage import consent, purposes
from facemill.storage.dataset import Snapshot, manifest_path
from facemill.storage.query import check_columns, rows_where
from facemill.storage.schema import LEDGER, LOCATED, stack
from facemill.storage.selection.select import select
from facemill.storage.shards import read_images
from facemill.storage.tracks import TRACKS, packed_tracks, track_tables

if TYPE_CHECKING:
    from facemill.training.torch_dataset import FaceDataset

_LOCATING = ["key", "source_id", "identity_id", "file", "offset", "size"]
_INTERNAL = ("fingerprint", "fingerprint_times", "file_stamp")


class SelectionKeywords(TypedDict, total=False):
    main_subject: bool
    distinct: bool
    min_per_person: int | None
    max_per_person: int | None


class DatasetView:
    """One snapshot of a dataset. Each call leaves out the faces that are erased, or lack consent, at that moment."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._dataset = snapshot, snapshot.dataset
        self.location: str = snapshot.dataset.location
        self.snapshot: int = snapshot.number
        self._newest = snapshot.number
        self._permitted: tuple[tuple[date, int, dict[str, int]], consent.Permission] | None = None

    def samples(
        self,
        where: str | None = None,
        columns: Sequence[str] | None = None,
        **selection: Unpack[SelectionKeywords],
    ) -> pa.Table:
        """A row for each sample. `where` is a SQL condition, such as `"abs(yaw_deg) < 30 AND split = 'train'"`.

        `main_subject`, `distinct`, `min_per_person` and `max_per_person` select as the commands' options do.
        """
        check_columns(columns or (), LOCATED.names)
        with self._reading():
            selected = self._select(where, selection, self._permission())
            rows = selected.samples(list(dict.fromkeys(columns or LOCATED.names)))
        return rows.select(columns) if columns else rows

    def sources(self, where: str | None = None) -> pa.Table:
        """A row for each video, photo or capture, with its outcome and its terms. It holds names and titles."""
        with self._reading():
            rows = self._snapshot.ledger([name for name in LEDGER.names if name not in _INTERNAL])
        return rows_where(rows, where, "sources") if where else rows

    def tracks(self, where: str | None = None) -> pa.Table:
        """A row for each tracklet of a video, with lists of its times, boxes and landmarks at every sampled frame."""
        with self._reading():
            packed = packed_tracks(self._snapshot, self._permission())
            rows = stack(list(track_tables(self._snapshot, packed)), TRACKS)
        return rows_where(rows, where, "tracks") if where else rows

    def image(self, key: str) -> NDArray[np.uint8]:
        """A sample's picture: RGB, height x width x 3."""
        with self._reading():
            if (place := self._places.get(str(key))) is None:
                raise UsageError(f"Snapshot {self.snapshot} of {self.location} has no sample with the key '{key}'.")
            if not len(row := self._permission().filter(self._locations.slice(place, 1))):
                raise UsageError(f"The sample {key} may not be used: it was erased, or its consent has ended.")
            (jpeg,) = read_images(self._dataset.store, row)
        return np.array(Image.open(io.BytesIO(jpeg)).convert("RGB"))

    def contact_sheet(self, where: str | None = None, **selection: Unpack[SelectionKeywords]) -> Image.Image:
        """The first 20 people, a row each. A notebook shows it, and `save` writes it to a file."""
        with self._reading():
            return contact_sheet(self._dataset.store, self.samples(where, _LOCATING, **selection))

    def torch(
        self,
        where: str | None = None,
        *,
        label: str = "identity_id",
        size_px: int = 112,
        transform: Callable[..., Any] | None = None,
        purpose: consent.Purpose = "training",
        **selection: Unpack[SelectionKeywords],
    ) -> "FaceDataset":
        """A map-style torch dataset of pictures and the class numbers of `label`, for a `DataLoader`.

        Faces whose consent rules out training are left out, unless `purpose` is empty.
        """
        from facemill.training.extra import require_train_extra

        require_train_extra()
        from facemill.training.torch_dataset import FaceDataset

        with self._reading():
            rows = self._select(where, selection, consent.Permission(self._dataset, purpose)).samples()
        return FaceDataset(self._snapshot, rows, label=label, size_px=size_px, transform=transform, purpose=purpose)

    def __repr__(self) -> str:
        return f"facemill.open({self.location!r}, snapshot={self.snapshot})"

    def _repr_html_(self) -> str:
        rows = self.samples(columns=_LOCATING)
        people = len(rows["identity_id"].unique())
        caption = (
            f"Snapshot {self.snapshot} of {self.location}: {counted(len(rows), 'samples')} of "
            f"{counted(people, 'people')}.{f' The first {PEOPLE} are shown.' if people > PEOPLE else ''}"
        )
        with self._reading():
            picture = base64.b64encode(as_jpeg(contact_sheet(self._dataset.store, rows))).decode()
        return f'<p>{html.escape(caption)}</p><img alt="Contact sheet" src="data:image/jpeg;base64,{picture}">'

    @cached_property
    def _locations(self) -> pa.Table:
        return self._snapshot.samples(_LOCATING).combine_chunks()

    @cached_property
    def _places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self._locations["key"].to_pylist())}

    def _select(self, where: str | None, others: SelectionKeywords, permission: consent.Permission) -> Snapshot:
        """It reads no settings file: what a program gets depends on its arguments alone."""
        return select(self._snapshot, Settings(selection={"where": where or "", **others}).selection, permission)

    def _permission(self) -> consent.Permission:
        """It reads the whole ledger, so it is kept until the day ends, a snapshot is added or an erasure is ordered."""
        store = self._dataset.store
        with suppress(FileNotFoundError):
            store.read(manifest_path(self._newest + 1))
            self._newest = self._dataset.numbers()[-1]
        state = purposes.today(), self._newest, store.sizes("erasures")
        if not self._permitted or self._permitted[0] != state:
            self._permitted = state, consent.Permission(self._dataset)
        return self._permitted[1]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            self._dataset.snapshot(self.snapshot)  # says so, if an erasure or a clean-up has taken its files
            raise DamagedError(f"A file of the dataset is missing: {error.filename or error}") from error
