"""The videos that `benchmarks.video` times, made from the real clips in ../shared. Needs ffmpeg."""

import subprocess
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"
_H264 = "-c:v libx264 -preset veryfast -crf 22 -g 128"
_CROWD = "scale=640:360,split=9,xstack=grid=3x3"

# Each is the 58 s of 1080p, encoded again with these options and played this many times.
_VARIANTS = {
    "360p": (f"-vf scale=640:360 {_H264}", 5),
    "4k": (f"-vf scale=3840:2160 {_H264}", 1),
    "vp9": ("-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -row-mt 1 -b:v 2500k -g 128", 2),
    "av1": ("-c:v libsvtav1 -preset 12 -crf 38 -g 128", 2),
    "no-b-frames": (f"{_H264} -bf 0", 2),
    "b-references": (f"{_H264} -refs 3", 2),
    "60fps": (f"-vf framerate=60 {_H264}", 2),
    "crowd": (f"-filter_complex {_CROWD} {_H264}", 2),
}
EDITED = {path.stem: path for path in sorted(SHARED.glob("videos/edited/*.mp4"))}
CASES = ("interview", "interview-whole", "interview-hour", *EDITED, "crowd")
OTHER_CASES = ("1080p", *(case for case in _VARIANTS if case != "crowd"), "200-clips")


def footage(case: str, folder: Path) -> Path:
    """A case's video, or folder of them. What is already in `folder` is not made again."""
    if case in EDITED or case == "interview-whole":
        return EDITED.get(case) or footage("interview", folder)
    target = folder / (case if case == "200-clips" else f"{case}.mp4")
    if target.exists():
        return target
    folder.mkdir(parents=True, exist_ok=True)
    making = folder / f"making-{target.name}"
    if case == "once":
        subprocess.run(["bash", SHARED / "tools/footage.sh", making, "1080", "1"], check=True)
    elif case == "interview":
        clip = EDITED["tv_interview_two_cameras_720p"]
        subprocess.run(["bash", SHARED / "tools/footage.sh", making, "1080", "2", clip], check=True)
    elif case == "interview-hour":
        _ffmpeg("-stream_loop", 5, "-i", footage("interview", folder), "-t", 3600, "-c", "copy", making)
    elif case == "1080p":
        _repeat(footage("once", folder), 5, making)
    elif case == "200-clips":
        _clips(footage("once", folder), making)
    else:
        options, times = _VARIANTS[case]
        _ffmpeg("-i", footage("once", folder), *options.split(), folder / "encoded.mp4")
        _repeat(folder / "encoded.mp4", times, making)
    return making.rename(target)


def _clips(source: Path, folder: Path) -> None:
    """Eleven different 5 s clips of 720p, copied under 200 titles so that no two files are the same."""
    folder.mkdir(exist_ok=True)
    for number in range(200):
        clip = folder / f"{number:03d}.mp4"
        if number < 11:
            _ffmpeg("-ss", 5 * number, "-t", 5, "-i", source, "-vf", "scale=1280:720", *_H264.split(), clip)
        else:
            _ffmpeg("-i", folder / f"{number % 11:03d}.mp4", "-c", "copy", "-metadata", f"title={number}", clip)


def _repeat(source: Path, times: int, target: Path) -> None:
    _ffmpeg("-stream_loop", times - 1, "-i", source, "-c", "copy", target)


def _ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
