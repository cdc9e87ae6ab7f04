"""Where each label came from, and what became of those that a merge or a link took away."""

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.dataset import Snapshot


class JoinedLabels:
    def __init__(self, snapshot: Snapshot) -> None:
        rows = snapshot.tracklets(["source_id", "local_id", "identity_id"])
        own = pc.equal(rows["local_id"], rows["identity_id"])
        self._homes = rows.filter(own).group_by("identity_id").aggregate([("source_id", "min")])
        joined = rows.filter(pc.invert(pc.is_in(rows["local_id"], pc.unique(rows["identity_id"]))))
        pairs = zip(joined["local_id"].to_pylist(), joined["identity_id"].to_pylist(), strict=True)
        self.successors: dict[str, str] = dict(pairs) | snapshot.manifest.corrections.merged

    def home(self, label: str, source_ids: pa.Array) -> str:
        """The source that a person is named after: one that gave them their label, and not one merged in."""
        place = pc.index(self._homes["identity_id"], label).as_py()
        return str((pc.min(source_ids) if place < 0 else self._homes["source_id_min"][place]).as_py())
