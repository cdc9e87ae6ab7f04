import cv2
import pytest

from facemill.demo import talking
from tests.video.films import alone, film


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """A folder with `videos` and `photos`."""
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "videos").mkdir()
    for person in (0, 1):
        film(folder / f"videos/{person}.mp4", lambda t, p=person: alone(p, t, p), 2)
        (folder / f"photos/person {person}").mkdir(parents=True)
        for number in range(3):
            cv2.imwrite(str(folder / f"photos/person {person}/{number}.jpg"), talking(person, number))
    return folder
