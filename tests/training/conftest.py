import pytest

from tests.training.support import two_spectra, write_residual_onnx


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return two_spectra(tmp_path_factory.mktemp("training") / "faces")


@pytest.fixture(scope="session")
def teacher(tmp_path_factory):
    return write_residual_onnx(tmp_path_factory.mktemp("teacher") / "residual.onnx")
