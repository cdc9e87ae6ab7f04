from fractions import Fraction

import cv2
import numpy as np
import pytest

from facemill.demo import scene, still, talking
from tests.video.films import alone, blend

both = pytest.mark.usefixtures("any_models")


def sides_of(result, moment_s):
    return sorted((min(times) < moment_s, max(times) < moment_s) for times in result.times())


APART = [(False, False), (True, True)]


@both
def test_a_new_face_in_the_old_ones_place_is_a_new_tracklet_even_with_no_cut(built):
    result = built(lambda t: alone(int(t >= 3), t), 6, video__cut_threshold=200)
    assert result.report.funnel.counts["shots"] == 1
    assert sides_of(result, 3) == APART


def test_the_papers_recipe_is_a_setting(built):
    result = built(lambda t: alone(int(t >= 3), t), 6, video__cut_threshold=200, video__labels="paper")
    assert sides_of(result, 3) == [(True, False)]


@both
def test_crossing_faces_never_swap(built):
    def lefts(t):
        return round(10 + 95 * t), round(390 - 95 * t)

    result = built(lambda t: scene(0, *((talking(p, t), left, 50, 240) for p, left in enumerate(lefts(t)))), 4)
    people = {}
    for row in result.rows:
        away = [abs(left + 120 - sum(row["box_xyxy"][::2]) / 2) for left in lefts(row["time_s"])]
        if abs(away[0] - away[1]) > 40:
            people.setdefault(row["identity_id"], set()).add(np.argmin(away))
    assert {frozenset(group) for group in people.values()} == {frozenset([0]), frozenset([1])}


@pytest.mark.shared
def test_an_interview_of_four_shots_has_four_tracklets_and_two_people(built):
    result = built(lambda t: alone(int(t // 2) % 2, t, backdrop=int(t // 2) % 2), 8)
    assert len(result.times()) == 4
    assert [{int(t // 2) % 2 for t in times} for times in result.times("identity_id")] == [{0}, {1}]


@pytest.mark.shared
def test_lookalikes_on_screen_together_are_never_joined(built):
    result = built(lambda t: scene(0, (talking(0, t), 20, 40, 280), (talking(0, t + 5), 340, 40, 280)), 3)
    assert len(result.times("identity_id")) == 2


def test_a_face_shown_for_one_frame_is_dropped_with_its_reason(built):
    result = built(lambda t: scene(0, *[(talking(0, t) // 2, 200, 50, 200)] * (round(t * 25) == 25)), 2)
    assert not result.rows
    assert result.drops["tracklets", "too short"].setting == "video.min_length_s"
    assert "too short (see video.min_length_s)" in result.report.headline()


def test_an_empty_result_names_the_threshold_responsible(built):
    result = built(lambda t: alone(0, t), 2, video__min_face_px=250)
    assert "video.min_face_px" in result.report.headline()
    assert result.sources[0].outcome == "empty"


@both
def test_every_short_shot_of_a_small_face_gives_a_tracklet(built):
    result = built(lambda t: scene(int(t // 2), (talking(int(t // 2) % 2, t), 200, 80, 170)), 10)
    assert [{int(t // 2) for t in times} for times in result.times()] == [{n} for n in range(5)]
    assert all(64 <= row["face_px"] < 100 for row in result.rows)


@both
def test_a_tracklet_survives_a_gap_and_takes_no_sample_from_it(built):
    result = built(lambda t: scene(0, *[(talking(0, t), 200, 50, 200)] * (not 2 <= t < 2.48)), 4)
    (times,) = result.times()
    assert min(times) < 2 < 2.48 <= max(times)
    assert not any(2 <= t < 2.48 for t in times)


@both
@pytest.mark.parametrize("pan", [0, 6])
def test_a_portrait_on_the_wall_is_dropped_and_the_speaker_kept(built, pan):
    def draw(t):
        frame = scene(0, (talking(0, t), 20, 40, 280), (still(1), 350, 40, 240))
        return cv2.warpAffine(frame, np.array([[1 + pan * t / 500, 0, pan * t], [0, 1 + pan * t / 500, 0]]), (640, 360))

    result = built(draw, 3)
    assert result.drops["tracklets", "a still picture"].count == 1
    assert result.rows
    assert all(row["box_xyxy"][0] < 320 for row in result.rows)


def test_a_person_who_barely_moves_is_kept(built):
    assert built(lambda t: alone(0, t / 12), 3).rows


@both
def test_a_flash_is_neither_a_cut_nor_a_sample(built):
    result = built(lambda t: cv2.add(alone(0, t), (170,) * 3) if round(t * 25) in (39, 40) else alone(0, t), 3)
    assert result.report.funnel.counts["shots"] == len(result.times()) == 1
    assert not {1.56, 1.6} & set(result.times()[0])


@both
@pytest.mark.parametrize("keyframes", ["250", "63"])
def test_a_dissolve_gives_two_tracklets_and_no_blend(built, monkeypatch, keyframes):
    monkeypatch.setattr("facemill.pipelines.video.job.CHUNK_S", (2, 90))  # with 63, two chunks meet in the dissolve
    options = {"g": keyframes, "sc_threshold": "0"}
    result = built(lambda t: blend(alone(0, t), alone(1, t), t - 2), 5, {"options": options})
    assert sides_of(result, 2.5) == APART
    assert not any(2.25 < row["time_s"] < 2.75 for row in result.rows)


@pytest.mark.parametrize("half_s", [0.2, 0.8])
def test_a_fade_through_white_is_two_shots(built, half_s):
    white = np.full((360, 640, 3), 255, np.uint8)
    result = built(lambda t: blend(white, alone(int(t > 2.4), t), abs(t - 2.4) / half_s), 4.8)
    assert result.report.funnel.counts["shots"] == 2
    assert sides_of(result, 2.4) == APART
    assert all(abs(row["time_s"] - 2.4) > 0.7 * half_s for row in result.rows)


def test_no_sample_is_on_the_wrong_side_of_a_cut_at_an_ntsc_rate(built):
    rate = Fraction(30000, 1001)
    result = built(lambda t: alone(0, t) if round(t * rate) < 37 else alone(1, t, 1, 20), 3, {"fps": rate})
    assert {(row["shot"], round(row["time_s"] * rate) >= 37) for row in result.rows} == {(0, False), (1, True)}
    assert all((row["box_xyxy"][0] < 200) == (row["shot"] == 1) for row in result.rows)


@both
def test_a_long_steady_shot_is_one_tracklet_across_chunks_and_can_be_capped(built):
    result = built(lambda t: alone(0, t), 20, {"options": {"g": "100"}}, video__max_samples=12)
    (times,) = result.times()
    assert len(times) == 12
    assert times[0] < 4
    assert times[-1] > 16


@pytest.mark.shared
def test_blurred_frames_are_passed_over(built):
    result = built(lambda t: cv2.GaussianBlur(alone(0, t), (0, 0), 3) if t % 1 < 0.6 else alone(0, t), 3.4)
    (times,) = result.times()
    assert [time_s % 1 > 0.55 for time_s in times[:3]] == [True] * 3


@both
def test_a_dark_picture_is_kept_like_a_light_one(built):
    result = built(lambda t: scene(0, (talking(0, t), 20, 40, 280), (talking(0, t) // 4, 340, 40, 280)), 3)
    assert [len(times) for times in result.times()] == [3, 3]


@both
def test_a_steady_shot_gives_a_sample_a_second(built):
    assert len(built(lambda t: alone(0, t), 8, video__min_motion=0).rows) == 8


@both
def test_people_upside_down_are_turned_upright_and_told_apart(built):
    result = built(lambda t: alone(int(t >= 2), t)[::-1, ::-1], 4)
    assert len(result.times("identity_id")) == 2
    assert all(abs(row["roll_deg"]) > 165 for row in result.rows)


@pytest.mark.shared
def test_the_roll_follows_a_head_that_tilts_along_its_track(built):
    def draw(t):
        return cv2.warpAffine(alone(0, t), cv2.getRotationMatrix2D((320, 180), -10 * t, 1), (640, 360))

    rows = built(draw, 4).rows
    assert len(rows) == 4
    assert [row["roll_deg"] for row in rows] == pytest.approx([10 * row["time_s"] for row in rows], abs=7)


def test_a_person_on_their_side_is_found(built):
    assert [round(row["roll_deg"] / 90) for row in built(lambda t: np.rot90(alone(0, t)), 2).rows] == [-1, -1]


@pytest.mark.parametrize("moment", [lambda t: min(t, 2), lambda t: round(t * 25) % 10 / 25], ids=["frozen", "looped"])
def test_a_repeated_picture_gives_one_sample_and_the_live_part_is_kept(built, moment):
    result = built(lambda t: alone(0, moment(t)), 7)
    moments = [moment(row["time_s"]) for row in result.rows]
    assert len(moments) == len(set(moments)) > 0
    assert result.drops["frames", "a copy of another"].count >= 4


def captioned(frame, text, left=230):
    return cv2.putText(frame, text, (left, 235), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2)


def test_frames_with_text_over_the_mouth_are_passed_over(built):
    result = built(lambda t: captioned(alone(0, t), "SO THEN I SAID" * (t % 1 >= 0.5)), 4)
    assert len(result.rows) >= 3
    assert all(row["time_s"] % 1 < 0.5 for row in result.rows)


@pytest.mark.parametrize(
    "effect",
    [
        lambda frame, t: captioned(frame, f"WORD {7919 * int(1 + t)}"),
        lambda frame, t: blend(scene(1), frame, min(t, 3 - t) / 1.2),
    ],
    ids=["caption", "fade"],
)
def test_a_photograph_under_a_caption_or_in_a_fade_is_still_a_photograph(built, effect):
    assert not built(lambda t: effect(scene(0, (still(0), 140, 0, 360)), t), 3).rows
