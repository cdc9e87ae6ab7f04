"""Measure again what the numbers of pipelines/thresholds.py rest on, with the faces and videos of ../shared.

python -m benchmarks.thresholds [tilt] [packets] [cuts] [ncc] [blends] [motion] [quality] [identity]
"""

import csv
import json
import math
import os
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations, pairwise
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.footage import SHARED
from facemill.pipelines import thresholds
from facemill.pipelines.faces.crops import align, roll_of
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.embedder import SFACE_THRESHOLD, load_embedder
from facemill.pipelines.faces.face import Face, Floats, Image
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.quality import estimate_pose
from facemill.pipelines.faces.search import redetect
from facemill.pipelines.photos.central import central_face
from facemill.pipelines.video import heads
from facemill.pipelines.video.decode import ChunkDecoder
from facemill.pipelines.video.detect import detect
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.heads import Head
from facemill.pipelines.video.identify import Gallery, context_of, descriptor_of, margins
from facemill.pipelines.video.probe import probe
from facemill.pipelines.video.records import Chunk, Display, Scan
from facemill.pipelines.video.settings import LimitSettings, VideoSettings
from facemill.pipelines.video.shots import SampledFrame, content_score, shots
from facemill.pipelines.video.track import TrackPoint, track

REAL, EDITED = SHARED / "videos/real", SHARED / "videos/edited"
LFW, ORL, LONDON = "lfw_train/*/*_0001.jpg", "orl/*/1.*", "london/*/*.jpg"


def show(name: str, values: Iterable[float], percents: tuple[float, ...] = (1, 10, 50, 90, 99)) -> None:
    found = np.array(list(values), float)
    spread = ", ".join(f"{percent:g}%: {np.nanpercentile(found, percent):.3g}" for percent in percents)
    print(f"  {name} ({len(found):,}): {spread}")


def face_in(image: Image) -> Face | None:
    central = central_face(load_detector("yunet"), ArrayPicture(image))
    return central and central.face


@cache
def photos(pattern: str) -> list[tuple[Path, Image, Face]]:
    images = ((path, cv2.imread(str(path))) for path in sorted((SHARED / "faces").glob(pattern)))
    return [(path, image, face) for path, image in images if (face := face_in(image))]


def head_of(image: Image, face: Face) -> Head:
    frame = Frame(av.VideoFrame.from_ndarray(image, format="bgr24"), Display())
    return Head(frame.luma(np.array(heads.region_around(face)), Head.SIDE_PX))


def decoded(path: Path) -> Iterator[tuple[float, Frame]]:
    video, gops = probe(path, LimitSettings())
    return ChunkDecoder(video, Chunk(gops, continued=False)).sampled(5)


@cache
def tracks() -> list[list[TrackPoint]]:
    """Of live faces, from the real clips."""
    settings, scan, found = VideoSettings(), Scan(), []
    for path in sorted(REAL.iterdir()):
        detections = detect(shots(decoded(path), 27, scan), load_detector("yunet"), settings, scan)
        steps = track(detections, settings, scan.funnel)
        found += [t.points for *_, ended in steps for t in ended if len(t.points) > 8]
    return found


def turned(image: Image, degrees: float, zoom: float = 1) -> Image:
    size = image.shape[1::-1]
    return cv2.warpAffine(image, cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), -degrees, zoom), size)


def tilt() -> None:
    detector, some = load_detector("yunet"), photos(LFW)[:100]
    for degrees in (12, 25, 33, 90, 180):
        again = [(face, face_in(turned(image, degrees))) for _, image, face in some]
        errors = (roll_of(b.landmarks) - roll_of(a.landmarks) - degrees for a, b in again if b)
        show(f"degrees left after a turn of {degrees}", (abs((error + 180) % 360 - 180) for error in errors), (50, 90))
        once = [redetect(detector, ArrayPicture(image), f, roll_of(f.landmarks) - degrees, 0.3) for _, image, f in some]
        show("  one pass's confidence", (face.confidence if face else 0 for face in once), (10, 50, 99))
    for view in ("front", "right_3quarter", "right_profile"):
        level = photos(f"london/*/neutral_{view}.jpg")
        once = (redetect(detector, ArrayPicture(image), face, 0, 0.3) for _, image, face in level)
        show(f"one pass's roll of a level head, {view}", (roll_of(f.landmarks) for f in once if f), (10, 50, 90))
        show("  its final roll", (roll_of(face.landmarks) for *_, face in level), (10, 50, 90))


def packets() -> None:
    starts = marked = others = 0
    for path in sorted(EDITED.glob("*.mp4")):
        _, gops = probe(path, LimitSettings())
        found = np.array([at_s for gop in gops for at_s in (gop.start_s, *gop.cuts_s)])
        deque(shots(decoded(path), 27, scan := Scan()), 0)
        true = np.array([0, *scan.cuts_s])
        starts, marked = starts + len(true), marked + sum(np.abs(found - at_s).min() < 0.5 for at_s in true)
        others += sum(np.abs(true - at_s).min() >= 0.5 for gop in gops for at_s in gop.cuts_s)
    print(f"  {marked} of {starts} shots start at a keyframe or a large packet; {others} large packets start none")


def cuts() -> None:
    ratios = defaultdict(list)
    with (SHARED / "videos/SOURCES.tsv").open() as file:
        clips = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith("real/")]
    for clip in clips:
        path = SHARED / "videos" / clip["file"]
        cuts_s = np.array(clip["hard_cut_frames_0based"].split(), float) / probe(path, LimitSettings())[0].rate
        frames = [SampledFrame.of(*each) for each in decoded(path)]
        scores = [0, *(content_score(a, b) for a, b in pairwise(frames)), 0]
        for at, (a, b) in enumerate(pairwise(frames), 1):
            if scores[at] >= 27:
                listed = ((a.time_s < cuts_s - 0.01) & (cuts_s - 0.01 <= b.time_s)).any()
                ratios[listed].append(scores[at] / max(min(scores[at - 1], scores[at + 1]), 1))
    show("a listed cut's score over the calmer step beside it", ratios[True], (0, 10, 50))
    show("the same for other steps over the threshold", ratios[False], (50, 90))


def ncc() -> None:
    for name, pattern in (("LFW", LFW), ("ORL", ORL)):
        strangers = [head_of(image, face) for _, image, face in photos(pattern)[:100]]
        show(f"strangers in {name}", (heads.ncc(a, b) for a, b in combinations(strangers, 2)), (50, 99, 100))
    show("steps of real tracks", (point.ncc for points in tracks() for point in points[1:]))


def blends() -> None:
    print(f"  real heads flagged: {np.mean([point.blended for points in tracks() for point in points]):.1%}")
    for length_s in (1, 2):
        shares = 0.5 + np.array([-0.4, 0, 0.4]) / length_s
        flagged = [
            heads.is_blend(
                *(
                    Head(cv2.addWeighted(a[n].head, 1 - s, b[n].head, s, 0))
                    for n, s in zip((2, 4, 6), shares, strict=True)
                )
            )
            for a, b in combinations(tracks(), 2)
        ]
        print(f"  the middle of {length_s} s dissolves flagged: {np.mean(flagged):.0%}")


def motion() -> None:
    def compressed(image: Image) -> Image:
        noisy = (image + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)
        return cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], cv2.IMREAD_COLOR)

    rng = np.random.default_rng(0)
    effects = {
        "zooming": lambda image: turned(image, 2, 1.08),
        "captioned": lambda image: cv2.putText(image.copy(), "A CAPTION", (60, 170), 0, 0.7, (255, 255, 255), 2),
    }
    cases = {"live faces": [heads.motion(a.head, b.head) for t in tracks() for a, b in zip(t, t[7:], strict=False)]}
    for name, effect in effects.items():
        pairs = (
            (head_of(compressed(each), f).luma for each in (image, effect(image))) for _, image, f in photos(LFW)[:100]
        )
        cases[f"{name} photographs"] = [heads.motion(*pair) for pair in pairs]
    for name, values in cases.items():
        print(f"  {name}, taken to be overlaid: {np.isnan(values).mean():.0%}")
        show("  the motion of the rest", [value for value in values if not math.isnan(value)] or [0])


def quality() -> None:
    def measured(image: Image, face: Face) -> tuple[float, float]:
        return face.confidence, load_embedder("sface").embed_with_quality(align(ArrayPicture(image), face))[1]

    groups = defaultdict(list)
    for path, image, face in photos(LONDON):
        groups[f"London, {london_groups()[path.parent.name]}, {view_of(path)}"].append(measured(image, face))
    groups["Yale B"] = [measured(image, face) for _, image, face in photos("yaleb/*/*E+00.*")]
    for path in sorted(EDITED.glob("*.mp4")):
        junk = [t["boxes"] for t in json.loads(path.with_suffix(".truth.json").read_text()) if t["label"] == "junk"]
        for time_s, frame in decoded(path) if junk else ():
            for box in (np.array(b[1:], float) for boxes in junk for b in boxes if abs(b[0] - time_s) < 0.1):
                if face := redetect(load_detector("yunet"), frame, Face(box, np.zeros((5, 2)), 0), 0, 0.5):
                    groups["junk"].append(
                        (face.confidence, load_embedder("sface").embed_with_quality(align(frame, face))[1])
                    )
    for name, rows in sorted(groups.items()):
        show(f"{name}: confidence", (row[0] for row in rows), (1, 50, 99))
        show("  quality", (row[1] for row in rows), (1, 50, 99))


@cache
def london_groups() -> dict[str, str]:
    with (SHARED / "faces/london/groups.tsv").open() as file:
        return {row["person"]: row["group"] for row in csv.DictReader(file, delimiter="\t")}


def view_of(path: Path) -> str:
    return "profile" if "profile" in path.name else "frontal" if "front" in path.name else "three-quarter"


def identity() -> None:
    """Everyone in London wears a white shirt before one backdrop, so its context is the worst case."""

    def described(image: Image, face: Face) -> tuple[Floats, Floats, Floats]:
        vector, quality = load_embedder("sface").embed_with_quality(align(picture := ArrayPicture(image), face))
        facts = vector, quality, estimate_pose(face.landmarks).yaw_deg
        return vector, descriptor_of(*facts), descriptor_of(*facts, context_of(picture, face))

    paths = [path for path, *_ in photos(LONDON)]
    vectors, *both = map(np.array, zip(*(described(image, face) for _, image, face in photos(LONDON)), strict=True))
    joins = [vectors @ vectors.T >= 0.5, *(margins(Gallery(d), Gallery(d), SFACE_THRESHOLD) >= 0 for d in both)]
    people, views = np.array([path.parent.name for path in paths]), np.array([view_of(path) for path in paths])
    groups, same = np.array([london_groups()[person] for person in people]), people[:, None] == people
    print(
        "| views | group | cosine 0.5: wrong, missed | by pose | by pose, in the same clothes |\n|---|---|---|---|---|"
    )
    for first, second in (("frontal", "frontal"), ("frontal", "profile"), ("profile", "profile")):
        pairs = np.outer(views == first, views == second) & ~np.eye(len(paths), dtype=bool)
        for group in ("black", "east_asian", "west_asian", "white"):
            own = pairs & np.outer(groups == group, groups == group)
            cells = (f"{joined[own & ~same].mean():.2%}, {1 - joined[own & same].mean():.0%}" for joined in joins)
            print(f"| {first}, {second} | {group} | {' | '.join(cells)} |")
        show(f"{first}, {second}: strangers' cosine", (vectors @ vectors.T)[pairs & ~same], (99, 99.9))
    print(f"  needed: {thresholds.FRONTAL_PAIR}, {thresholds.MIXED_PAIR}, {thresholds.PROFILE_PAIR}")


if __name__ == "__main__":
    os.environ["FACEMILL_MODELS"] = str(SHARED / "models")
    measures = {each.__name__: each for each in (tilt, packets, cuts, ncc, blends, motion, quality, identity)}
    if set(names := sys.argv[1:] or measures) - set(measures):
        raise SystemExit(__doc__)
    for name in names:
        print(name)
        measures[name]()
