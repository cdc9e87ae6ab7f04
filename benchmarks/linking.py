"""Wrong and missed joins across sources, what an audit finds, and how linking scales.

python -m benchmarks.linking pieces     ../shared/videos/edited, cut into files of 20 s
python -m benchmarks.linking faces      LFW, London and ORL, dealt into sources of two or three pictures
python -m benchmarks.linking audit      lfw_train, with ten doubles and ten strays planted
"""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import pyarrow as pa

import facemill
from benchmarks.footage import SHARED
from facemill.storage.dataset import Dataset
from facemill.storage.people.derive import LEDGER_COLUMNS
from facemill.storage.people.linking import find_links
from facemill.storage.schema import LEDGER, TRACKLETS

SETS = {"LFW": ["lfw_train", "lfw_test"], "London": ["london"], "ORL": ["orl"]}


def cut(work: Path) -> dict[str, tuple[Path, float]]:
    """Each piece's programme and start. The cuts fall on keyframes, so nothing is encoded again."""
    pieces = {}
    for video in sorted((SHARED / "videos/edited").glob("*.mp4")):
        if not (listing := work / f"{video.stem}.csv").exists():
            (work / "pieces").mkdir(exist_ok=True)
            segments = ["-f", "segment", "-segment_time", "20", "-reset_timestamps", "1", "-segment_list", listing]
            out = work / "pieces" / f"{video.stem}-%02d.mp4"
            subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-i", video, "-c", "copy", *segments, out], check=True)
        rows = list(csv.reader(listing.read_text().splitlines()))
        delay_s = float(rows[1][1]) - float(_duration(work / "pieces" / rows[0][0])) if rows[1:] else 0
        pieces |= {name: (video, max(float(start) - delay_s, 0)) for name, start, _ in rows}
    return pieces


def _duration(video: Path) -> str:
    probe = ["ffprobe", "-v", "error", "-show_entries", "stream=duration", "-of", "csv=p=0", video]
    return subprocess.check_output(probe, text=True).strip()


def score_pieces(work: Path, dataset: Dataset, labels: dict[str, str] | None = None) -> dict[str, object]:
    sys.path.insert(0, str(SHARED / "tools"))
    from score_real import score, shown

    pieces, head = cut(work), dataset.head()
    places = {id_: pieces[Path(source.origin).name] for id_, source in head.sources().items()}
    truths = {v.stem: (v.stem, json.loads(v.with_suffix(".truth.json").read_text())) for v, _ in pieces.values()}
    samples, splits, programmes = head.samples().to_pylist(), defaultdict(set), defaultdict(set)
    for sample in samples:
        video, start_s = places[sample["source_id"]]
        sample |= {"source_id": video.stem, "time_s": sample["time_s"] + start_s}
        sample["identity_id"] = (labels or {}).get(sample["tracklet_id"], sample["identity_id"])
        programmes[sample["identity_id"]].add(video.stem)
        if len(person := shown(sample, truths[video.stem][1])) == 1:
            splits[video.stem, person].add(sample["split"])
    figures = score(samples, truths, lambda fault, *rest: fault in ("mixed", "in pieces") and print(fault, *rest))
    return {
        "files": len(pieces),
        **{name: figures[name] for name in ("people", "mixed_labels", "labels_per_person")},
        "labels_in_two_programmes": sum(len(own) > 1 for own in programmes.values()),
        "people_in_two_splits": sum(len(own) > 1 for own in splits.values()),
        "people_held_out": sum(own != {"train"} for own in splits.values()),
    }


def pieces(work: Path) -> None:
    cut(work)
    shutil.rmtree(work / "pieces-dataset", ignore_errors=True)
    facemill.build(work / "pieces", work / "pieces-dataset", settings={"dataset.validation_share": 0.5})
    print(score_pieces(work, Dataset(work / "pieces-dataset")))


def dealt(work: Path, name: str, seed: int) -> tuple[pa.Table, pa.Table, list[str]]:
    """The tracklets and the ledger of sources of two or three pictures, and whose each source is."""
    for folder in SETS[name]:
        facemill.import_photos(SHARED / "faces" / folder, work / name, collection=name)
    facemill.link(work / name)
    head, rng, photos = Dataset(work / name).head(), random.Random(seed), defaultdict(list)
    sources = head.sources()
    for row in head.tracklets().to_pylist():
        photos[sources[row["source_id"]].person].append(row)
    hands = []
    for person, own in sorted(photos.items()):
        rng.shuffle(own)
        while len(own) > 1:
            size = len(own) if len(own) < 4 else 2 if len(own) == 4 else rng.choice([2, 3])
            hands.append((person, [own.pop() for _ in range(size)]))
    rng.shuffle(hands)
    rows = [
        row
        | {"source_id": str(n), "local_id": str(n), "identity_id": str(n), "start_s": 2 * place, "end_s": 2 * place + 1}
        for n, (_, own) in enumerate(hands)
        for place, row in enumerate(own)
    ]
    blank = {"kind": "video", "pinned": False, "settings": "", "details": "", "group": ""}
    ledger = pa.Table.from_pylist([{"source_id": str(n)} | blank for n in range(len(hands))], LEDGER)
    return pa.Table.from_pylist(rows, TRACKLETS), ledger.select(LEDGER_COLUMNS), [person for person, _ in hands]


def faces(work: Path, seeds: int = 3) -> None:
    groups = dict(list(csv.reader((SHARED / "faces/london/groups.tsv").read_text().splitlines(), delimiter="\t"))[1:])
    print(f"| set | people | sources | wrong joins | pairs of sources missed | labels a person |\n{'|---' * 6}|")
    for name in SETS:
        shutil.rmtree(work / name, ignore_errors=True)  # an import would keep an earlier version's crops
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for seed in range(seeds):
            tracklets, ledger, people = dealt(work, name, seed)
            merges = find_links(tracklets, ledger, None, [], join=True).merges
            labels_of, people_of = defaultdict(list), defaultdict(set)
            for n, person in enumerate(people):
                labels_of[person].append(label := merges.get(str(n), str(n)))
                people_of[label].add(person)
            for person, labels in labels_of.items():
                if wrong := {other for label in labels for other in people_of[label]} - {person}:
                    print("wrong:", name, seed, person, *wrong, file=sys.stderr)
                pairs = list(combinations(labels, 2))
                own = {"people": 1, "sources": len(labels), "wrong": len(wrong) / 2, "labels": len(set(labels))}
                for row in [name, *([f"{name}: {groups[person]}"] if name == "London" else [])]:
                    totals[row].update(own | {"pairs": len(pairs), "missed": sum(a != b for a, b in pairs)})
        for row, t in sorted(totals.items()):
            sizes = f"{t['people'] // seeds} | {t['sources'] // seeds}"
            rates = f"{t['missed'] / t['pairs']:.1%} | {t['labels'] / t['people']:.2f}"
            print(f"| {row} | {sizes} | {t['wrong']:g} | {rates} |")


def audit(work: Path, seed: int = 0) -> None:
    shutil.rmtree(folder := work / "planted", ignore_errors=True)
    shutil.copytree(SHARED / "faces/lfw_train", folder, copy_function=shutil.copyfile)
    rng, people = random.Random(seed), sorted(path for path in folder.iterdir() if len(list(path.glob("*"))) >= 4)
    rng.shuffle(people)
    doubles, strays = set(), set()
    for person in people[:10]:
        (other := folder / f"{person.name}_again").mkdir()
        for photo in sorted(person.iterdir())[::2]:
            photo.rename(other / photo.name)
        doubles.add(frozenset([person.name, other.name]))
    for giver, taker in zip(people[10:20], people[20:30], strict=True):
        photo = rng.choice(sorted(giver.iterdir()))
        strays.add(str(photo.rename(taker / photo.name)))
    report = facemill.audit(folder)
    found = len(doubles & {frozenset(each.names) for each in report.same_person})
    caught = len(strays & {each.origin for each in report.wrong_label})
    others = len(report.same_person) + len(report.wrong_label) + len(report.near_duplicates) - found - caught
    print({"doubles found": found, "strays found": caught, "other findings": others})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("which", choices=["pieces", "faces", "audit"])
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "facemill-linking"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ["FACEMILL_MODELS"] = str(SHARED / "models")
    {"pieces": pieces, "faces": faces, "audit": audit}[options.which](options.work)


if __name__ == "__main__":
    main()
