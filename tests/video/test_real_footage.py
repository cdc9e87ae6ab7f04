import csv
import json
import subprocess
import sys
from bisect import bisect_right
from itertools import islice

import av
import pyarrow.parquet as pq
import pytest
from scenedetect import ContentDetector, FrameTimecode

from facemill.pipelines.faces.picture import shrink
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.records import Display
from facemill.pipelines.video.shots import SampledFrame, content_score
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
    assert abs(one - other) <= 2  # a listener may lose a copy, and either face the last part of a second


def test_the_roll_of_a_turned_head_does_not_drift_along_its_track(tmp_path):
    result = Built(tmp_path, SHARED / "videos/real/debate_splitscreen_glasses_720p.avi")
    assert len(result.rows) > 12
    assert max(abs(row["roll_deg"]) for row in result.rows) < 30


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


def test_a_scarf_and_a_smear_are_not_faces(tmp_path):
    promo = Built(tmp_path / "promo", SHARED / "videos/edited/company_promo_many_staff_240p.mp4")
    stage = Built(tmp_path / "stage", SHARED / "videos/real/stage_event_3cuts_profiles_360p.mp4")
    assert promo.rows
    assert stage.rows
    assert not any(16.5 < row["time_s"] < 18 for row in promo.rows)
    assert not any(1.5 < row["time_s"] < 2.7 for row in stage.rows)


def test_the_content_score_is_pyscenedetects():
    with av.open(str(SHARED / "videos/real/debate_closeup_to_twoshot_1cut_360p.mp4")) as container:
        frames = [SampledFrame.of(0, Frame(frame, Display())) for frame in islice(container.decode(video=0), 15, 17)]
    detector = ContentDetector()
    for number, frame in enumerate(frames):
        detector.process_frame(FrameTimecode(number, 25.0), shrink(frame.overview.image_bgr, frame.hsv.shape[1::-1]))
    assert content_score(*frames) == pytest.approx(detector._frame_score)
