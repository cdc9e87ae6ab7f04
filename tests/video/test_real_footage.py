import csv
import json
import subprocess
import sys
from bisect import bisect_right

import av
import pyarrow.parquet as pq
import pytest

from tests.support import SHARED
from tests.video.films import Built

pytestmark = pytest.mark.shared


def test_no_tracklet_spans_a_listed_cut_and_faceless_clips_give_nothing(tmp_path):
    with (SHARED / "videos/SOURCES.tsv").open() as file:
        clips = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith("real/")]
    for number, clip in enumerate(c for c in clips if c["hard_cut_frames_0based"] or "noface" in c["file"]):
        path = SHARED / "videos" / clip["file"]
        result = Built(tmp_path / str(number), path, video__min_face_px=64 if "noface" in path.name else 32)
        assert bool(result.rows) == ("noface" not in path.name), path.name
        with av.open(str(path)) as container:
            times = [frame.time for frame in container.decode(container.streams.best("video"))]
        cuts = [times[int(frame)] - times[0] - 1e-3 for frame in clip["hard_cut_frames_0based"].split()]
        assert all(len({bisect_right(cuts, t) for t in tracklet}) == 1 for tracklet in result.times()), path.name


@pytest.mark.parametrize("clip", ["tv_interview_splitscreen_720p.mp4", "podium_statement_two_people_240p.mp4"])
def test_darker_and_lighter_faces_are_kept_alike(tmp_path, clip):
    result = Built(tmp_path, SHARED / "videos/real" / clip, video__min_face_px=32)
    one, other = map(len, result.times("identity_id"))
    assert abs(one - other) <= 1


def test_the_programmes_labels_are_pure(tmp_path):
    def tool(name, *arguments):
        return subprocess.check_output([sys.executable, "-B", SHARED / "tools" / name, *arguments])

    tool("programme.py", tmp_path / "p.mp4", "--seed", "11", "--seconds", "1")
    pq.write_table(Built(tmp_path / "dataset", tmp_path / "p.mp4").table, tmp_path / "samples.parquet")
    score = json.loads(tool("score.py", tmp_path / "samples.parquet", tmp_path / "p.json"))
    assert score["mixed_tracklets"] == score["mixed_identities"] == 0
    assert score["junk_share"] <= 0.005
    assert score["coverage"] >= 0.95
    assert score["identities_per_person"] <= 1.15
