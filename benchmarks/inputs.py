"""The inputs of `benchmarks.everything`, at any multiple of their usual size."""

import subprocess
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from benchmarks.generated import generate
from benchmarks.stills import SHARED, write_photos, write_stills
from tests.crawl.site import Site

REAL = SHARED / "videos/real"
SECONDS, VIDEOS, PHOTOS, STILLS, SAMPLES, PAIRS = 360, 20, 10_000, 120, 100_000, 600


@dataclass(frozen=True)
class Inputs:
    folder: Path
    scale: float

    def write(self, site: Site) -> None:
        scale, folder = self.scale, self.folder
        looped = ["-stream_loop", "-1", "-i", REAL / "tv_interview_splitscreen_720p.mp4", "-t", str(SECONDS * scale)]
        subprocess.run(["ffmpeg", "-v", "error", *looped, "-an", "-c", "copy", folder / "interview.mp4"], check=True)
        write_photos(folder / "photos", round(PHOTOS * scale))
        write_stills(folder / "stills", round(STILLS * scale), subjects=round(STILLS * scale / 6))
        generate(folder / "samples", round(SAMPLES * scale))
        self._write_pairs()
        self._publish(site)

    def _write_pairs(self) -> None:
        """No picture is in two pairs."""
        photos = iter(sorted(path.relative_to(self.folder) for path in self.folder.glob("photos/*/*")))
        pairs = islice(zip(photos, photos, strict=False), round(PAIRS * self.scale))
        (self.folder / "pairs.txt").write_text("".join(f"{a} {b} {int(a.parent == b.parent)}\n" for a, b in pairs))

    def _publish(self, site: Site) -> None:
        """Two videos for each name. Each is a short real clip, with other bytes after its end."""
        clips = cycle(path.read_bytes() for path in sorted(REAL.glob("debate_*_360p.mp4")))
        names = [f"Person {number}" for number in range(round(VIDEOS * self.scale / 2))]
        for number, name in enumerate(2 * names):
            padding = (16).to_bytes(4) + b"free" + number.to_bytes(8)
            site.video(f"v{number}", f"{name} interview", data=next(clips) + padding)
        (self.folder / "names.txt").write_text("\n".join(names))
