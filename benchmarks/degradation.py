"""How far each kind of variant lowers SFace's accuracy on `lfw_test`, beside the real low light of `yaleb`.

This measures accuracy, not time. Every picture goes through JPEG, as a stored one does.
"""

import argparse
import math
import re
from pathlib import Path

import numpy as np

from facemill.pipelines.faces.crops import align, decode_jpeg, encode_jpeg
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.embedder import load_embedder
from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.faces.quality import measure
from facemill.pipelines.faces.settings import ModelSettings
from facemill.pipelines.photos.central import central_face
from facemill.pipelines.photos.framing import fit_framing, whole_face
from facemill.pipelines.photos.still import Still
from facemill.pipelines.variants.kinds import kinds_of
from facemill.pipelines.variants.settings import VariantSettings
from facemill.storage.records import Manifest
from facemill.training.evaluation.metrics import cosines, verification

FACES = Path(__file__).parents[2] / "shared" / "faces"
SETTINGS = {
    "sensor (default)": {},
    **{f"curve {preset}": {"model": "curve", "curve": {"preset": preset}} for preset in "CAB"},
    **{f"{side} px": {"low_res": side} for side in (48, 32, 16)},
}
LIGHT_ANGLES = {"13 to 50": (12.5, 50.5), "51 to 77": (50.5, 77.5), "over 77": (77.5, 180)}


def stored(image: Image) -> Image:
    return decode_jpeg(encode_jpeg(image, 95))


def embed(crops: list[Image]) -> Floats:
    return np.array([load_embedder("sface").embed(crop) for crop in crops])


def show(name: str, crops: list[Image], same: list[bool], *scores: Floats) -> None:
    brightness = 255 * np.median([measure(crop).exposure for crop in crops])
    cells = " | ".join(f"{verification(some, np.array(same)).accuracy:.1%}" for some in scores)
    print(f"| {name} | {brightness:.0f} | {cells} |", flush=True)


def lfw(limit: int) -> None:
    lines = [line.split() for line in (FACES / "lfw_test/pairs.txt").read_text().splitlines()[1:]]
    lines = lines[:: max(1, len(lines) // limit)]
    same = [len(line) == 3 for line in lines]
    pairs = [(line[:2], [line[0], line[2]] if len(line) == 3 else line[2:]) for line in lines]
    paths = [f"lfw_test/{name}/{name}_{int(number):04d}.jpg" for pair in pairs for name, number in pair]
    names, places = np.unique(paths, return_inverse=True)
    first, second = places.reshape(-1, 2).T
    crops = []
    for name in names:
        central = central_face(load_detector("yunet"), still := Still(FACES / name))
        crops.append(stored(align(still, central.face if central else whole_face(still))))
    clean = embed(crops)
    show("LFW as it is", crops, same, *[cosines(clean[first], clean[second])] * 2)
    for label, settings in SETTINGS.items():
        (kind,) = kinds_of(VariantSettings.model_validate(settings))
        varied = [stored(kind.render(crop, name)[0]) for crop, name in zip(crops, names, strict=True)]
        vectors = embed(varied)
        show(f"LFW, {label}", varied, same, *(cosines(side[first], vectors[second]) for side in (clean, vectors)))


def yale(limit: int) -> None:
    """Each picture is paired with one of its own person and one of another, lit from the front or as it is."""
    paths = sorted((FACES / "yaleb").glob("*/*A*E*.png"))
    angles = []
    for path in paths:
        azimuth, elevation = (math.radians(int(angle)) for angle in re.findall(r"[AE]([+-]\d+)", path.stem))
        angles.append(math.degrees(math.acos(math.cos(azimuth) * math.cos(elevation))))
    people, angle = np.array([path.parent.name for path in paths]), np.array(angles)
    framing = fit_framing(paths, ModelSettings(), Manifest())
    crops = [stored(align(still, whole_face(still, framing))) for still in map(Still, paths)]
    vectors, rng, front = embed(crops), np.random.default_rng(0), angle <= 12.5
    for label, (low, high) in {"up to 12": (-1, 12.5), **LIGHT_ANGLES}.items():
        band = (angle > low) & (angle <= high)
        probes, same = np.repeat(np.flatnonzero(band)[:limit], 2), [True, False] * min(limit, int(band.sum()))
        scores = []
        for pool in (front, band):
            fitting = [
                pool & ((people == people[probe]) == match) & (np.arange(len(paths)) != probe)
                for probe, match in zip(probes, same, strict=True)
            ]
            scores.append(cosines(vectors[probes], vectors[[rng.choice(np.flatnonzero(mask)) for mask in fitting]]))
        show(f"Yale B, light {label} degrees off axis ({len(same)} pairs)", [crops[i] for i in probes], same, *scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1200)
    limit = parser.parse_args().pairs
    print("| pictures | face brightness, of 255 | one of the pair | both |\n|---|---|---|---|")
    lfw(limit)
    yale(limit)


if __name__ == "__main__":
    main()
