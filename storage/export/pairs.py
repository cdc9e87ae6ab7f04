"""Verification pairs in LFW's layout, within one spectrum and across each two."""

import pickle
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.export.recordio import at_model_size
from facemill.storage.export.request import PairList, Request
from facemill.storage.export.selection import Selection
from facemill.storage.schema import is_in
from facemill.storage.shards import read_images

FOLDS = 10
_TRIES_PER_PAIR = 20
_COLUMNS = ["key", "identity_id", "tracklet_id", "source_id", "spectrum", "parent_key", "width", "height"]
_PLACE = ["file", "offset", "size"]

Pair = tuple[int, int]


def write_pairs(folder: Path, selection: Selection, request: Request) -> list[PairList]:
    """The lists of the first split that has enough people for any."""
    for split in [request.pairs_split] if request.pairs_split else ["test", "validation"]:
        if split in selection.counts["split"]:
            pool = _Pool(selection, split, request)
            drawn = {spectra: folds for spectra in pool.spectra() if (folds := pool.draw(*spectra))}
            if drawn:
                return _write(folder, selection, split, pool, drawn, with_bin=request.format == "recordio")
    return []


class _Pool:
    """The pictures that pairs are drawn from: of one crop, and originals unless the filters leave none."""

    def __init__(self, selection: Selection, split: str, request: Request) -> None:
        self._rng, self._wanted = random.Random(request.seed), request.pairs // 2
        kept = {"split": [split]}
        for column, best in (("crop", "aligned"), ("variant", "original")):
            kept[column] = [best if best in selection.counts[column] else min(selection.counts[column])]
        tables = []
        for shard in selection.shards:
            if split in shard.counts["split"]:
                rows = selection.read(shard, [*_COLUMNS, *_PLACE, *kept])
                for column, values in kept.items():
                    rows = rows.filter(is_in(rows, column, values))
                tables.append(rows.select(_COLUMNS + _PLACE))
        self.rows = pa.concat_tables(tables).sort_by("key").combine_chunks()
        self.fact = cache(self._fact)
        self._families = _families(selection)
        self._links_shots = bool(getattr(selection.snapshot.manifest.models.get("embedder"), "sha256", ""))
        self._pictures: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        people, spectra = self.rows["identity_id"].to_pylist(), self.rows["spectrum"].to_pylist()
        for index, (person, spectrum) in enumerate(zip(people, spectra, strict=True)):
            self._pictures[spectrum][person].append(index)

    def spectra(self) -> list[tuple[str, str]]:
        names = sorted(self._pictures, key=lambda name: (name != "visible", -len(self._pictures[name]), name))
        return [(name, name) for name in names[:1]] + list(combinations(names, 2))

    def _fact(self, column: str, index: int) -> str:
        return str(self.rows[column][index].as_py() or "")

    def draw(self, first: str, second: str) -> list[tuple[list[Pair], list[Pair]]]:
        """Folds of as many same-person as different-person pairs. People are drawn evenly, and no pair twice."""
        left, right, choose = self._pictures[first], self._pictures[second], self._rng.choice
        lefts, rights = list(left), list(right)
        both = [person for person in left if len(right.get(person, ())) > (first == second)]
        if not both:
            return []

        def same() -> Pair | None:
            person = choose(both)
            one = choose(left[person])
            others = [other for other in self._rng.choices(right[person], k=8) if self._apart(one, other)]
            tracklet = self.fact("tracklet_id", one)
            best = next((o for o in others if self.fact("tracklet_id", o) != tracklet), others[0] if others else None)
            return None if best is None else (one, best)

        def different() -> Pair | None:
            pair = choose(left[choose(lefts)]), choose(right[choose(rights)])
            return pair if self._strangers(*pair) else None

        matched = self._distinct(same, self._wanted)
        mismatched = self._distinct(different, len(matched))
        if (folds := min(FOLDS, len(mismatched))) < 2:
            return []
        kept = len(mismatched) // folds * folds
        return [(matched[fold:kept:folds], mismatched[fold:kept:folds]) for fold in range(folds)]

    def _distinct(self, propose: Callable[[], Pair | None], wanted: int) -> list[Pair]:
        found: dict[frozenset[int], Pair] = {}
        misses = 0
        while len(found) < wanted and misses < 200 + _TRIES_PER_PAIR * len(found):
            if (pair := propose()) and frozenset(pair) not in found:
                found[frozenset(pair)] = pair
            else:
                misses += 1
        return list(found.values())

    def _apart(self, one: int, other: int) -> bool:
        """Not one picture, nor two variants of one."""
        parent = self.fact("parent_key", one)
        return one != other and not (parent and parent == self.fact("parent_key", other))

    def _strangers(self, one: int, other: int) -> bool:
        """Two labels may hide one person: in related videos, or in one whose shots no embedder linked."""
        if self.fact("identity_id", one) == self.fact("identity_id", other):
            return False
        source, other_source = self.fact("source_id", one), self.fact("source_id", other)
        if source == other_source:
            return self._links_shots or source not in self._families
        return self._families.get(source, set()).isdisjoint(self._families.get(other_source, ()))


def _families(selection: Selection) -> dict[str, set[str]]:
    """For each video, what ties it to others that probably show the same person."""
    ledger = selection.snapshot.ledger(["source_id", "kind", "group", "copy_of"])
    videos = ledger.filter(pc.equal(ledger["kind"], "video")).to_pylist()
    return {v["source_id"]: {v["source_id"], v["group"] or v["source_id"], *v["copy_of"]} for v in videos}


def _write(
    folder: Path,
    selection: Selection,
    split: str,
    pool: _Pool,
    drawn: dict[tuple[str, str], list[tuple[list[Pair], list[Pair]]]],
    with_bin: bool,
) -> list[PairList]:
    used = {index for folds in drawn.values() for pair, _ in _in_order(folds) for index in pair}
    rows = pool.rows.take(indices := sorted(used)).append_column("index", pa.array(indices))
    rows = rows.sort_by([("file", "ascending"), ("offset", "ascending")])
    seen: Counter[str] = Counter()
    names: dict[int, tuple[str, int]] = {}
    paths: dict[int, Path] = {}
    for row, image in zip(rows.to_pylist(), read_images(selection.snapshot.dataset.store, rows), strict=True):
        person = row["identity_id"]
        seen[person] += 1
        names[row["index"]] = person, seen[person]
        path = paths[row["index"]] = folder / "pairs" / person / f"{person}_{seen[person]:04d}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(at_model_size(image, row["width"], row["height"]))

    lists = []
    for (first, second), folds in drawn.items():
        stem = "pairs" if first == second else re.sub(r"[^\w-]", "-", f"pairs_{first}_{second}")
        pairs = list(_in_order(folds))
        lines = [(len(folds), len(folds[0][0])), *((*names[a], *names[b][same:]) for (a, b), same in pairs)]
        (folder / "pairs" / f"{stem}.txt").write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
        if with_bin:
            images = [paths[index].read_bytes() for pair, _ in pairs for index in pair]
            with (folder / f"{stem}.bin").open("wb") as file:
                pickle.dump((images, [same for _, same in pairs]), file, protocol=4)
        easy = sum(pool.fact("tracklet_id", a) == pool.fact("tracklet_id", b) for (a, b), same in pairs if same)
        lists.append(PairList(stem, split, (first, second), len(pairs), easy))
    return lists


def _in_order(folds: list[tuple[list[Pair], list[Pair]]]) -> Iterator[tuple[Pair, bool]]:
    for matched, mismatched in folds:
        yield from ((pair, True) for pair in matched)
        yield from ((pair, False) for pair in mismatched)
