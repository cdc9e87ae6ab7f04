import pytest

from tests.video.films import Built, film


@pytest.fixture
def built(tmp_path):
    """Film `draw(time_s)` for some seconds, and build it."""

    def make(draw, seconds, filming=None, **settings):
        video = film(tmp_path / "film.mp4", draw, seconds, **(filming or {}))
        return Built(tmp_path / "dataset", video, **settings)

    return make


@pytest.fixture(params=["no-download", pytest.param("models", marks=pytest.mark.shared)])
def any_models(request):
    """Run a test both with the pixel test alone and with the embedder."""
