"""Small videos with known content, and a build in this process."""

from fractions import Fraction

import av
import cv2
import numpy as np

from facemill.common.progress import Progress
from facemill.demo import FPS, scene, talking
from facemill.pipelines.video.build import build
from facemill.pipelines.workers import Inline
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset
from facemill.storage.shards import read_images


class Serial:
    def map(self, tasks, progress):
        return (task.run(Inline(), progress) for task in tasks)


def alone(person, time_s, backdrop=0, left=140, side=360):
    return scene(backdrop, (talking(person, time_s), left, 0, side))


def blend(first, second, share):
    share = min(max(share, 0), 1)
    return cv2.addWeighted(first, 1 - share, second, share, 0)


def film(path, draw, seconds, *, fps=FPS, codec="libx264", options=None, times=None, setup=None, **muxing):
    """Write `draw(time_s)` as a video. `setup` gets the container and the stream before the first frame."""
    times = [Fraction(n) / fps for n in range(round(seconds * fps))] if times is None else times
    defaults = {"crf": "20", "preset": "ultrafast", "threads": "1"} if codec == "libx264" else {}
    with av.open(str(path), "w", options=muxing) as container:
        stream = container.add_stream(codec, fps, defaults | (options or {}))
        stream.height, stream.width = draw(0).shape[:2]
        stream.codec_context.time_base = tick = Fraction(1, 30000)
        if setup:
            setup(container, stream)
        for time_s in times:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(draw(float(time_s))), format="bgr24")
            frame.pts, frame.time_base = round(time_s / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


class Built:
    def __init__(self, location, *videos, **settings):
        self.dataset = Dataset(location)
        overrides = {key.replace("__", "."): value for key, value in settings.items()}
        self.report = build(videos, self.dataset, load_settings(None, overrides), Serial(), Progress())
        head = self.dataset.head()
        self.table = head.samples()
        self.rows = sorted(self.table.to_pylist(), key=lambda row: row["time_s"])
        self.sources = list(head.sources().values())
        self.drops = {(drop.unit, drop.reason): drop for drop in self.report.funnel.drops}

    def times(self, column="tracklet_id"):
        groups = {}
        for row in self.rows:
            groups.setdefault(row[column], []).append(row["time_s"])
        return list(groups.values())

    def images(self):
        jpegs = read_images(self.dataset.store, self.table)
        return [cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) for jpeg in jpegs]
