import numpy as np
import pytest

from facemill.demo import scene, talking
from facemill.pipelines.video.identify import descriptor_of
from facemill.pipelines.video.plan import CHUNK_S, chunks, is_worth_a_survey, plan
from facemill.pipelines.video.records import Gop, Scan, SurveyedFace
from facemill.pipelines.video.settings import VideoSettings
from tests.video.films import Built, film

SFACE = 0.363


def gops_of(seconds, length_s=4):
    starts = range(0, seconds, length_s)
    return [Gop(at, at + length_s, at, at + length_s, ends_early=False) for at in starts]


def planned(gops, who, **settings):
    people = [descriptor_of(vector, 1, 0) for vector in np.eye(8)]
    faces = [SurveyedFace(gop.start_s, gop.end_s, people[p]) for gop in gops for p in who(gop.start_s)]
    return sorted(gops[i].start_s for i in plan(gops, Scan(surveyed=faces), VideoSettings(**settings), SFACE))


def test_a_speaker_gets_enough_seconds_spread_over_the_whole_video():
    starts = planned(gops_of(3600), lambda _: [0])
    assert 100 <= 4 * len(starts) <= 120
    assert np.diff([0, *starts, 3600]).max() < 300


def test_a_brief_guest_gets_every_gop_that_may_show_them():
    assert {996, 1000, 1004} <= set(planned(gops_of(3600), lambda t: [int(1000 <= t < 1008)]))


def test_the_survey_takes_each_shot_that_no_keyframe_shows_and_leaves_no_long_gap():
    assert Gop(0, 4, 0, 4, (1, 3), ends_early=False).survey_times == [0, 1]
    assert Gop(0, 4, 0, 4, (1, 3), ends_early=True).survey_times == [0, 1, 3]
    assert np.diff([*Gop(0, 12, 0, 12).survey_times, 12]).max() < 5


def test_a_survey_is_made_only_where_it_saves_work():
    assert is_worth_a_survey(gops_of(600), VideoSettings())
    assert not is_worth_a_survey(gops_of(100), VideoSettings())
    assert not is_worth_a_survey(gops_of(600, length_s=300), VideoSettings())
    assert not is_worth_a_survey(gops_of(600), VideoSettings(enough_samples=0))


def test_chunks_hold_each_chosen_gop_once_and_know_their_neighbours():
    gops, chosen = gops_of(600), {*range(100), 120, 121, 149}
    made = chunks(gops, chosen, CHUNK_S)
    assert [gop for chunk in made for gop in chunk.gops] == [gops[index] for index in sorted(chosen)]
    assert [chunk.gops[-1].end_s for chunk in made if not chunk.continued] == [400, 488, 600]


def small(person, time_s):
    return scene(0, (talking(person, time_s), 20, 0, 200))[:200, :240]


@pytest.mark.shared
@pytest.mark.parametrize(("keyint", "bframes"), [(40, 0), (100, 3)])
def test_nobody_who_is_on_screen_for_five_seconds_is_missed(tmp_path, keyint, bframes):
    """The guest dissolves in and out, so no packet betrays them, and the longer GOP hides them from every keyframe."""

    def draw(t):
        share = np.clip(min(t - 30.5, 38 - t), 0, 1)
        return (share * small(1, t) + (1 - share) * small(0, t)).astype(np.uint8) if share else small(0, t)

    options = {"g": str(keyint), "sc_threshold": "0", "bf": str(bframes), "preset": "veryfast"}
    result = Built(tmp_path / "d", film(tmp_path / "v.mp4", draw, 70, fps=10, options=options), video__enough_samples=8)
    host, guest = result.times("identity_id")
    assert len(host) == 8
    assert max(host) - min(host) > 30
    assert len(guest) >= 4
    assert all(31 < time_s < 37.5 for time_s in guest)
    undecoded = result.drops["seconds", "not needed, and left undecoded"]
    assert undecoded.setting == "video.enough_samples"
    assert undecoded.count == pytest.approx(70 - result.sources[0].decoded_s, abs=1)
    assert sum(result.dataset.head().tracklets()["screen_s"].to_pylist()) == pytest.approx(68, abs=6)


@pytest.mark.shared
def test_a_long_video_says_that_its_faces_are_too_small_and_where_it_is_damaged(tmp_path):
    video = film(tmp_path / "v.mp4", lambda t: small(0, t), 30, fps=10, options={"g": "30"}, movflags="faststart")
    result = Built(tmp_path / "small", video, video__enough_samples=3, video__min_face_px=150)
    assert "too small" in result.sources[0].reason
    assert "too small" in result.report.headline()
    data = bytearray(video.read_bytes())
    data[len(data) // 3 : len(data) // 3 + 512] = bytes(512)
    video.write_bytes(data)
    assert Built(tmp_path / "damaged", video, video__enough_samples=3).sources[0].outcome == "partial"
