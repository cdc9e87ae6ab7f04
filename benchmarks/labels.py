"""The purity of the labels: on the real edits of ../shared, and on made-up programmes whose truth is known.

    python -m benchmarks.labels [SEED...] [--other-cast] [-- OPTIONS FOR facemill build]

`--other-cast` edits the programme from other takes of the real clips: five new people, small or often in profile.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.footage import SHARED

COLUMNS = ("samples", "mixed_tracklets", "mixed_identities", "junk_share", "coverage", "identities_per_person")
# File, the face's centre and height in it, and the frames to use.
OTHER_CAST = [
    ("podium_statement_two_people_240p.mp4", 186, 62, 56, 105),
    ("podium_statement_two_people_240p.mp4", 84, 62, 48, 105),
    ("signer_small_face_480p.mkv", 302, 110, 85, 109),
    ("debate_splitscreen_microphones_1080p.mp4", 540, 330, 300, 300),
    ("debate_splitscreen_microphones_1080p.mp4", 1450, 330, 340, 300),
    ("portrait_standing_beard_1080x1920.mp4", 531, 454, 420, 400),
]


def run(*command: object) -> str:
    environment = os.environ | {"FACEMILL_MODELS": str(SHARED / "models")}
    return subprocess.check_output([sys.executable, "-B", *map(str, command)], env=environment, text=True)


def write_other_cast(folder: Path) -> Path:
    fields = ("file", "face_centre_x", "face_centre_y", "face_height", "frames")
    takes = [dict(zip(fields, (str(SHARED / "videos/real" / file), *rest), strict=True)) for file, *rest in OTHER_CAST]
    (folder / "cast.json").write_text(json.dumps(dict(zip("abcdef", takes, strict=True))))
    return folder / "cast.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=int, default=range(1, 7))
    parser.add_argument("--other-cast", action="store_true")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "facemill-footage"))
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:own])
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        dataset, samples, sources = (f"{scratch}/{name}" for name in ("faces", "samples.parquet", "sources.csv"))
        run("-m", "facemill", "build", SHARED / "videos/edited", "--dataset", dataset, *sys.argv[own + 1 :])
        run("-m", "facemill", "samples", dataset, "--out", samples)
        run("-m", "facemill", "sources", dataset, "--out", sources)
        print(run(SHARED / "tools/score_real.py", samples, sources, "-v"))
    cast = write_other_cast(options.work) if options.other_cast else SHARED / "videos/cast.json"
    print(f"| seed | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for seed in options.seeds:
        video = options.work / f"{'other' if options.other_cast else 'programme'}-{seed}.mp4"
        if not video.with_suffix(".json").exists():
            run(SHARED / "tools/programme.py", video, "--seed", seed, "--cast", cast)
        with tempfile.TemporaryDirectory() as dataset:
            run("-m", "facemill", "build", video, "--dataset", dataset, *sys.argv[own + 1 :])
            run("-m", "facemill", "samples", dataset, "--out", video.with_suffix(".parquet"))
        score = json.loads(run(SHARED / "tools/score.py", video.with_suffix(".parquet"), video.with_suffix(".json")))
        print(f"| {seed} | {' | '.join(str(score[column]) for column in COLUMNS)} |", flush=True)


if __name__ == "__main__":
    main()
