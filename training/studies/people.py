"""Choosing MSIDA's pictures, and folds that keep each person on one side."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from facemill.common.errors import UsageError
from facemill.common.grouping import Indices, codes
from facemill.storage.dataset import Snapshot
from facemill.storage.schema import is_in
from facemill.training.loader import select
from facemill.training.validation import subsample


def fitting_rows(snapshot: Snapshot, left_out: Collection[str], limit: int, seed: int) -> pa.Table:
    """Up to `limit` pictures of the train split, taken person by person so that matches remain."""
    rows = select(snapshot, crop="aligned", variant="original", split="train")
    dropped = rows.filter(is_in(rows, "source_id", set(left_out)))["identity_id"]
    rows = rows.filter(pc.invert(is_in(rows, "identity_id", set(dropped.to_pylist()))))
    if not rows.num_rows:
        raise UsageError("Everyone in the train split is also in the test pairs. Fit on other people.")
    return rows.take(subsample(rows, np.arange(len(rows)), limit, seed))


def person_folds(snapshot: Snapshot, rows: pa.Table, count: int, seed: int) -> Indices:
    """Each row's fold. Linking may have missed a person, so the people of one group or of re-uploads stay together.

    A person goes with their first source alone, or a presenter would tie all videos into one fold.
    """
    ledger = snapshot.ledger(["source_id", "group", "copy_of"])
    links = [(row["source_id"], f"group:{row['group'] or row['source_id']}") for row in ledger.to_pylist()]
    links += [(row["source_id"], copy) for row in ledger.to_pylist() for copy in row["copy_of"]]
    names, ends = np.unique(np.ravel(links), return_inverse=True)
    graph = coo_array((np.ones(len(links)), (ends[::2], ends[1::2])), shape=(len(names),) * 2)
    person = codes(rows, "identity_id")
    first_sources = rows["source_id"].take(np.unique(person, return_index=True)[1]).to_pylist()
    family = connected_components(graph, directed=False)[1][names.searchsorted(first_sources)][person]

    matching = np.unique(family[np.bincount(person)[person] > 1])
    if (count := min(count, len(matching) // 2)) < 2:
        raise UsageError(
            "Cross-validation needs four people or videos in the train split that each show someone twice; "
            f"snapshot {snapshot.number} has {len(matching)}. Add more, or test on other people with --pairs FILE."
        )
    dealt = np.r_[np.random.default_rng(seed).permutation(matching), np.setdiff1d(family, matching)]
    fold_of = np.zeros(family.max() + 1, np.intp)
    fold_of[dealt] = np.arange(len(dealt)) % count
    folds: Indices = fold_of[family]
    return folds
