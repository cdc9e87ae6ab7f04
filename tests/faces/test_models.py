import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from facemill.common.errors import FacemillError
from facemill.demo import still
from facemill.pipelines import registry
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.embedder import load_embedder
from facemill.pipelines.faces.models import choose_models
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.search import find_faces, refine
from facemill.pipelines.faces.settings import ModelSettings
from facemill.storage.records import Manifest
from tests.support import SHARED

DETECTORS = ["yuface", *(pytest.param(name, marks=pytest.mark.shared) for name in ("yunet", "scrfd"))]


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize(
    ("size", "scale", "corner"),
    [((1200, 1200), 10, (-680, -700)), ((3280, 2464), 10, (400, 0)), ((1920, 1080), 0.7, (1500, 100))],
    ids=["close-up", "pi-still", "small"],
)
def test_faces_of_any_size_are_found_in_the_pictures_own_coordinates(name, size, scale, corner):
    if name == "scrfd":
        pytest.importorskip("insightface")
    matrix = np.c_[scale * np.eye(2), corner]
    picture, detector = ArrayPicture(cv2.warpAffine(still(0), matrix, size)), load_detector(name)
    rough = find_faces(detector, picture, 64, 0.56)[0]
    eyes = refine(detector, picture, rough, 0.7).landmarks[:2]
    assert np.allclose(eyes, np.array([[106, 118, 1], [149, 118, 1]]) @ matrix.T, atol=6 * scale)


@pytest.mark.shared
def test_the_tuned_embedder_gives_the_published_models_vectors():
    model = onnx.load(registry.locate("sface"))
    del model.graph.input[1:]
    crop = np.ascontiguousarray(still(0)[64:176, 72:184])
    batch = crop[None, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"data": batch})[0][0]
    assert np.allclose(load_embedder("sface").embed(crop), expected / np.linalg.norm(expected), atol=1e-4)


def test_with_no_files_a_new_dataset_takes_the_wheel_and_says_what_it_lacks():
    models = choose_models(ModelSettings(), Manifest())
    assert (models.detector, models.embedder) == ("yuface", None)
    assert "not linked across shots" in models.notes[0]


@pytest.mark.shared
def test_a_dataset_never_changes_models_unasked(monkeypatch):
    best = choose_models(ModelSettings(), Manifest())
    assert best.uses["detector"].provider == "CPUExecutionProvider"
    monkeypatch.delenv("FACEMILL_MODELS")
    with pytest.raises(FacemillError, match="FACEMILL_MODELS"):
        choose_models(ModelSettings(), Manifest(models=best.uses))
    modest = choose_models(ModelSettings(), Manifest())
    monkeypatch.setenv("FACEMILL_MODELS", str(SHARED / "models"))
    assert choose_models(ModelSettings(), Manifest(models=modest.uses)).uses == modest.uses


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="has CUDA")
def test_cuda_is_refused_where_there_is_none():
    with pytest.raises(FacemillError, match="no CUDA provider"):
        choose_models(ModelSettings(device="cuda"), Manifest())


@pytest.mark.shared
def test_the_tuned_detector_finds_what_opencv_finds():
    image = still(0)
    expected = cv2.FaceDetectorYN.create(str(registry.locate("yunet")), "", image.shape[1::-1], 0.6).detect(image)[1]
    (face,) = load_detector("yunet").detect(image, 0.6)
    found = [*face.box_xyxy[:2], *(face.box_xyxy[2:] - face.box_xyxy[:2]), *face.landmarks.ravel(), face.confidence]
    assert np.allclose(found, expected[0], atol=0.01)
