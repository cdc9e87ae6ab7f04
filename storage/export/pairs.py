"""Verification pairs in LFW's layout, within one spectrum and across each two."""

import pickle
import re
from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa

from facemill.storage.export.recordio import at_model_size
from facemill.storage.export.request import PairList, Request
from facemill.storage.export.selection import ExportSelection
from facemill.storage.pairs import PAIR_COLUMNS, IndexPairs, PairPool
from facemill.storage.schema import is_in
from facemill.storage.shards import read_images, tally

FOLDS = 10
_COLUMNS = [*PAIR_COLUMNS, "spectrum", "width", "height"]

Names = dict[int, tuple[str, int]]
"""For each row in use, its person and its number among their pictures."""


def write_pairs(folder: Path, selection: ExportSelection, request: Request) -> list[PairList]:
    """The lists of the first split that has enough people for any."""
    for split in [request.pairs_split] if request.pairs_split else ["test", "validation"]:
        if split not in selection.counts["split"] or not len(rows := _candidates(selection, split)):
            continue
        pool, drawn = PairPool.of_samples(selection.snapshot, rows), {}
        for spectra in _spectra(rows):
            sides = (np.flatnonzero(is_in(rows, "spectrum", [spectrum])) for spectrum in spectra)
            if pairs := _in_folds(pool.draw_test(request.pairs, request.seed, *sides)):
                drawn[spectra] = pairs
        if drawn:
            names = _write_pictures(folder, selection, rows, drawn.values())
            lists = []
            for spectra, pairs in drawn.items():
                stem = "pairs" if spectra[0] == spectra[1] else re.sub(r"[^\w-]", "-", "_".join(["pairs", *spectra]))
                _write_list(folder, stem, pairs, names, with_bin=request.format == "recordio")
                lists.append(PairList(stem, split, spectra, len(pairs.same), pool.within_shot(pairs)))
            return lists
    return []


def _candidates(selection: ExportSelection, split: str) -> pa.Table:
    """The pictures that pairs are drawn from: of one crop, and originals unless the filters leave none."""
    kept = {"split": [split]}
    for column, best in (("crop", "aligned"), ("variant", "original")):
        kept[column] = [best if best in selection.counts[column] else min(selection.counts[column])]
    tables = []
    for shard in selection.shards:
        if split in shard.counts["split"]:
            rows = selection.read(shard, [*_COLUMNS, *kept])
            for column, values in kept.items():
                rows = rows.filter(is_in(rows, column, values))
            tables.append(rows.select(_COLUMNS))
    return pa.concat_tables(tables).sort_by("key").combine_chunks()


def _spectra(rows: pa.Table) -> list[tuple[str, str]]:
    """Visible light, or else the commonest spectrum, against itself; then each two."""
    counts = tally(rows["spectrum"])
    names = sorted(counts, key=lambda name: (name != "visible", -counts[name], name))
    return [(names[0], names[0]), *combinations(names, 2)]


def _fold_count(pairs: IndexPairs) -> int:
    return min(FOLDS, int(pairs.same.sum()))


def _in_folds(pairs: IndexPairs) -> IndexPairs | None:
    """Balanced pairs in LFW's order: each fold's matches, then as many non-matches. None if too few for two folds."""
    if (folds := _fold_count(pairs)) < 2:
        return None
    by_kind = np.arange(len(pairs.same)).reshape(2, -1)
    order = by_kind[:, : by_kind.shape[1] // folds * folds].reshape(2, -1, folds).transpose(2, 0, 1).ravel()
    return IndexPairs(pairs.first[order], pairs.second[order], pairs.same[order])


def _write_pictures(folder: Path, selection: ExportSelection, rows: pa.Table, lists: Iterable[IndexPairs]) -> Names:
    used = np.unique(np.concatenate([side for pairs in lists for side in (pairs.first, pairs.second)]))
    rows = rows.take(used).append_column("index", pa.array(used))
    rows = rows.sort_by([("file", "ascending"), ("offset", "ascending")])
    seen: Counter[str] = Counter()
    names = {}
    for row, image in zip(rows.to_pylist(), read_images(selection.snapshot.dataset.store, rows), strict=True):
        seen[person := row["identity_id"]] += 1
        names[row["index"]] = person, seen[person]
        path = _picture_path(folder, person, seen[person])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(at_model_size(image, row["width"], row["height"]))
    return names


def _write_list(folder: Path, stem: str, pairs: IndexPairs, names: Names, with_bin: bool) -> None:
    listed, folds = list(zip(*(column.tolist() for column in pairs), strict=True)), _fold_count(pairs)
    lines = [(folds, len(listed) // folds // 2), *((*names[a], *names[b][same:]) for a, b, same in listed)]
    (folder / "pairs" / f"{stem}.txt").write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    if with_bin:
        images = [_picture_path(folder, *names[index]).read_bytes() for a, b, _ in listed for index in (a, b)]
        with (folder / f"{stem}.bin").open("wb") as file:
            pickle.dump((images, pairs.same.tolist()), file, protocol=4)


def _picture_path(folder: Path, person: str, number: int) -> Path:
    return folder / "pairs" / person / f"{person}_{number:04d}.jpg"
