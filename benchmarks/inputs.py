"""The inputs of `benchmarks.everything`, in two sizes. Each is made once, and kept for later runs."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from benchmarks.generated import generate
from benchmarks.link_scale import add_vectors
from benchmarks.stills import SHARED, write_photos, write_stills
from facemill.storage.commit import commit
from tests.crawl.site import Site
from tests.support import FACEMILL

REAL = SHARED / "videos/real"


@dataclass(frozen=True)
class Size:
    video_s: int
    tracked_s: int
    """Of the video that is previewed and cut into clips."""
    crawled: int
    photos: int
    audited: int
    stills: int
    samples: int
    exported: int
    pairs: int


SIZES = {
    "small": Size(36, 36, 2, 1000, 300, 12, 10_000, 10_000, 60),
    "large": Size(3600, 360, 100, 30_000, 6000, 360, 1_000_000, 300_000, 3000),
}


@dataclass(frozen=True)
class Inputs:
    folder: Path
    size: Size

    def path(self, name: str) -> Path:
        """Makes the input if it is not there yet."""
        if not (path := self.folder / name).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(unfinished := self.folder / f"unfinished-{name}", ignore_errors=True)
            self._makers()[name](unfinished)
            unfinished.rename(path)
        return path

    def put(self, name: str, folder: Path) -> None:
        """A dataset is copied, since jobs change it. Its shards never change, so they are hard links."""
        if ((path := self.path(name)) / "snapshots").exists():
            shutil.copytree(path, folder / name, copy_function=_link_or_copy)
        else:
            (folder / name).symlink_to(path)

    def publish(self, site: Site) -> None:
        """Two videos for each name. Each is a short real clip, with other bytes after its end."""
        clips = cycle(path.read_bytes() for path in sorted(REAL.glob("debate_*_360p.mp4")))
        for number, name in enumerate(2 * self.path("names.txt").read_text().splitlines()):
            padding = (16).to_bytes(4) + b"free" + number.to_bytes(8)
            site.video(f"v{number}", f"{name} interview", data=next(clips) + padding)

    def _makers(self) -> dict[str, Callable[[Path], object]]:
        size, path = self.size, self.path
        return {
            "interview.mp4": lambda to: _loop(to, size.video_s),
            "short.mp4": lambda to: _loop(to, size.tracked_s),
            "tracked": lambda to: _make(to, "build", path("short.mp4"), "--set", "video.enough_samples=0"),
            "names.txt": lambda to: to.write_text("".join(f"Person {n}\n" for n in range(size.crawled // 2))),
            "photos": lambda to: write_photos(to, size.photos),
            "fewer-photos": lambda to: write_photos(to, size.audited),
            "imported": lambda to: _make(to, "import", path("photos")),
            "augmented": self._augment,
            "pairs.txt": self._write_pairs,
            "stills": lambda to: write_stills(to, size.stills, subjects=size.stills // 6),
            "ingested": lambda to: _make(to, "capture", "ingest", path("stills")),
            "samples": lambda to: commit(generate(to, size.samples), "build", add_vectors),
            "fewer-samples": lambda to: generate(to, size.exported),
        }

    def _augment(self, to: Path) -> None:
        shutil.copytree(self.path("imported"), to, copy_function=_link_or_copy)
        subprocess.run([*FACEMILL, "augment", to], check=True, stdout=subprocess.DEVNULL)

    def _write_pairs(self, to: Path) -> None:
        """No picture is in two pairs."""
        photos = iter(sorted(self.path("photos").glob("*/*")))
        pairs = islice(zip(photos, photos, strict=False), self.size.pairs)
        to.write_text("".join(f"{a} {b} {int(a.parent == b.parent)}\n" for a, b in pairs))


def _loop(to: Path, seconds: int) -> None:
    looped = ["-stream_loop", "-1", "-i", REAL / "tv_interview_splitscreen_720p.mp4", "-t", str(seconds)]
    subprocess.run(["ffmpeg", "-v", "error", "-y", *looped, "-an", "-c", "copy", to], check=True)


def _make(dataset: Path, *arguments: object) -> None:
    subprocess.run([*FACEMILL, *map(str, arguments), "--dataset", dataset], check=True, stdout=subprocess.DEVNULL)


def _link_or_copy(source: str, target: str) -> None:
    (os.link if source.endswith(".tar") else shutil.copy2)(source, target)
