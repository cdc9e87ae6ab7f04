import cv2
import pytest

from tests.video.films import Built, alone, film


def programme(time_s):
    shot = int(time_s // 2)
    return alone(shot % 2, time_s, backdrop=shot, left=40 + 50 * shot)


@pytest.mark.parametrize("copy_first", [False, True])
def test_a_reencoded_resized_and_trimmed_copy_shares_the_split(tmp_path, copy_first):
    whole = film(tmp_path / "whole.mp4", programme, 8)
    options = {"crf": "32"}
    part = film(tmp_path / "part.mkv", lambda t: cv2.resize(programme(t + 2.33), (480, 270)), 4, options=options)
    first, second = (part, whole) if copy_first else (whole, part)
    (earlier,) = Built(tmp_path / "dataset", first, dataset__validation_share=1).sources
    result = Built(tmp_path / "dataset", second, dataset__validation_share=0)
    assert [source.copy_of for source in result.sources if source.copy_of] == [[earlier.source_id]]
    assert {row["split"] for row in result.rows} == {"validation"}
    assert len({row["source_id"] for row in result.rows}) == 2


def test_two_guests_in_one_studio_are_not_copies(tmp_path):
    videos = [film(tmp_path / f"{p}.mp4", lambda t, p=p: alone(p, t, side=200), 2) for p in (0, 1)]
    assert [source.copy_of for source in Built(tmp_path / "dataset", *videos).sources] == [[], []]


def test_a_mirrored_cropped_or_letterboxed_copy_is_recognised(tmp_path):
    edits = {
        "mirrored": lambda frame: frame[:, ::-1].copy(),
        "cropped": lambda frame: cv2.resize(frame[18:-18, 32:-32], (640, 360)),
        "letterboxed": lambda frame: cv2.copyMakeBorder(frame, 60, 60, 0, 0, cv2.BORDER_CONSTANT),
    }
    (original,) = Built(tmp_path / "dataset", film(tmp_path / "original.mp4", programme, 4)).sources
    copies = [
        film(tmp_path / f"{name}.mp4", lambda t, edit=edit: edit(programme(t)), 4) for name, edit in edits.items()
    ]
    sources = [source for source in Built(tmp_path / "dataset", *copies).sources if source != original]
    assert [original.source_id in source.copy_of for source in sources] == [True] * 3
