"""Starting from a pretrained model, and knowing whether a run has improved on it."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from onnx import helper

import facemill as api
from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.pipelines.faces.embedder import load_embedder
from facemill.pipelines.faces.models import choose_embedder
from facemill.pipelines.faces.settings import ModelSettings
from facemill.pipelines.faces.trained import EER_KEY, PEOPLE_KEY, RECIPE_KEY
from facemill.settings import load_settings
from facemill.storage.records import Manifest
from facemill.training import devices
from facemill.training.models.adapted import AdaptedDeFFace, noise_level
from facemill.training.models.depthwise import conv2d
from facemill.training.models.iresnet import IResNet
from facemill.training.models.load import load_backbone
from facemill.training.models.vit import VisionTransformer
from facemill.training.train import make_recipe, train
from tests.support import SHARED, facemill
from tests.training.support import tiny, tiny_options, two_spectra


def smooth(count, side):
    coarse = torch.rand(count, 3, 2, 2, generator=torch.Generator().manual_seed(0)) * 200 + 40
    return torch.nn.functional.interpolate(coarse, side, mode="bicubic").round()


@pytest.mark.parametrize("kind", ["onnx", "iresnet"])
def test_the_added_parts_start_as_the_identity(kind, teacher):
    base = load_backbone(teacher) if kind == "onnx" else IResNet((1, 1, 1, 1), bgr=True).eval()
    noisy = torch.rand(2, 3, base.size_px, base.size_px) * 40
    torch.testing.assert_close(AdaptedDeFFace(base, d_net=True, f_net=True).train()(noisy), base(noisy))


def test_a_transformer_cannot_be_adapted():
    with pytest.raises(UsageError, match="no last feature map"):
        AdaptedDeFFace(VisionTransformer(16, 4, 16, 1, 2), d_net=True, f_net=True)


def test_noise_is_measured_in_levels():
    noisy = smooth(3, 112) + torch.randn(3, 3, 112, 112) * torch.tensor([2, 10, 30]).reshape(3, 1, 1, 1)
    assert noise_level(noisy).flatten().tolist() == pytest.approx([2, 10, 30], rel=0.05)


def test_an_adapted_run_is_better_in_the_dark_and_the_same_in_the_light(dataset, teacher, tmp_path):
    start = shutil.copy(teacher, tmp_path / "start.onnx")
    settings = tiny(defface__start=str(start), defface__epochs=30, defface__sensor__stops="7,9")
    record = train("defface", dataset.location, run := tmp_path / "run", settings, None, Progress())
    assert record.metrics["validation_eer"] < record.metrics["start_validation_eer"]
    assert record.improvement.verdict.startswith(f"It is better than {start}") and not record.improvement.worse
    assert "at the start" in (run / "report.md").read_text()

    start.unlink()  # the run holds all that it needs
    again, base, clean = load_backbone(str(run)), load_backbone(teacher), smooth(4, 16)
    assert torch.cosine_similarity(again(clean), base(clean)).min() > 0.99
    noisy = np.random.default_rng(0).integers(40, size=(16, 16, 3), dtype=np.uint8)
    vector, unchanged = (model(devices.to_batch(noisy[None]))[0].detach() for model in (again, base))
    assert torch.cosine_similarity(vector, unchanged, 0) < 0.99
    exported = load_embedder(str(run / "model.onnx")).embed(noisy[..., ::-1].copy())
    np.testing.assert_allclose(exported, vector / vector.norm(), atol=1e-4)


def test_a_stored_dark_variant_learns_the_vector_of_its_original(teacher, tmp_path):
    dataset = two_spectra(tmp_path / "faces")
    api.augment(dataset.location, workers=1)
    recipe = make_recipe("defface", dataset.snapshot(), tiny(defface__start=teacher, defface__dark_variant="low_light"))
    originals = recipe.original_of[recipe.anchors].numpy()
    assert recipe.samples["key"].take(originals) == recipe.samples["parent_key"].take(recipe.anchors)
    assert recipe.teacher_vectors[originals].norm(dim=2).min() > 0.99


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("", "curve", 128)),
        ({"preset": "small"}, ("sface", "sensor", 128)),
        ({"defface.start": "sface"}, ("sface", "sensor", 128)),
        ({"preset": "small", "defface.start": "scratch"}, ("", "curve", 48)),
        ({"preset": "small", "defface.width": 16}, ("", "curve", 48)),
        ({"preset": "small", "defface.curve.preset": "B"}, ("sface", "curve", 128)),
    ],
)
def test_what_defface_starts_from(given, expected):
    own = load_settings(None, {f"train.{key}": value for key, value in given.items()}).train.defface
    assert (own.start, own.low_light, own.size_px) == expected


def test_a_run_that_is_worse_than_its_start_says_so_last(dataset, teacher, tmp_path):
    learning = tiny(finetune__start=teacher, finetune__epochs=16, finetune__learning_rate=0.01)
    train("finetune", dataset.location, good := tmp_path / "good", learning, None, Progress())
    options = tiny_options(diu__teacher=good, diu__learning_rate=10)
    shown = facemill("train", "diu", "--dataset", dataset.location, "--out", tmp_path / "run", *options)
    assert f"It is worse than {good}, which it started from" in shown.splitlines()[-1]
    with pytest.raises(UsageError, match=r"not known to be good enough.*allow_poor_embedder"):
        choose_embedder(ModelSettings(embedder=str(tmp_path / "run/model.onnx")), Manifest())


@pytest.mark.parametrize(
    ("recorded", "of_run", "fault"),
    [
        ({EER_KEY: "0.01", PEOPLE_KEY: "30"}, None, None),
        ({EER_KEY: "0.2", PEOPLE_KEY: "30"}, None, "equal error rate is 20.0%"),
        ({EER_KEY: "0", PEOPLE_KEY: "3"}, None, "on 3 held-out people"),
        ({}, None, "no recorded validation"),
        ({}, 0.3, "equal error rate is 30.0%"),
        ({}, 0.01, None),
    ],
)
def test_a_poor_embedder_needs_insisting_on_once(teacher, tmp_path, recorded, of_run, fault):
    helper.set_model_props(model := onnx.load(teacher), {RECIPE_KEY: "diu"} | recorded)
    onnx.save(model, path := str(tmp_path / "renamed.onnx"))
    if of_run:
        (tmp_path / "run.json").write_text(json.dumps({"metrics": {"validation_eer": of_run}}))
    if fault:
        with pytest.raises(UsageError, match=fault):
            choose_embedder(ModelSettings(embedder=path), Manifest())
    _, use = choose_embedder(ModelSettings(embedder=path, allow_poor_embedder=bool(fault)), Manifest())
    for given in ("auto", path):
        assert choose_embedder(ModelSettings(embedder=given), Manifest(models={"embedder": use}))[0] == path


@pytest.mark.parametrize("side", [8, 9])
def test_the_faster_gradient_of_a_strided_depthwise_convolution_is_torch_s(side):
    inputs = [torch.randn(shape).bfloat16().float().requires_grad_() for shape in ((2, 4, side, side), (4, 1, 3, 3), 4)]
    gradients = []
    for mixed in (True, False):
        with torch.autocast("cpu", enabled=mixed):
            output = conv2d(*inputs, (2, 2), (1, 1), (1, 1), 4)
        gradients.append(torch.autograd.grad(output.float().square().sum(), inputs))
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0.3)


def test_an_old_driver_is_named(dataset, teacher, monkeypatch, tmp_path):
    def refuse():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020).")

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", refuse)
    with pytest.raises(FacemillError, match="needs version 580 or later"):
        devices.pick_device("cuda")
    settings = tiny(device="auto", finetune__epochs=0, finetune__start=teacher)
    record = train("finetune", dataset.location, tmp_path / "run", settings, None, Progress())
    assert record.notes[0].startswith("Training is on the CPU, because the NVIDIA driver is too old")


@pytest.mark.shared
def test_a_model_adapted_from_sface_builds_as_sface_does_however_few_people_validated_it(tmp_path):
    for person in sorted((SHARED / "faces/orl").glob("*/"))[:3]:
        shutil.copytree(person, tmp_path / "photos" / person.name, copy_function=shutil.copyfile)
    api.import_photos(tmp_path / "photos", dataset=tmp_path / "faces", workers=1)
    record = api.train("defface", tmp_path / "faces", tmp_path / "run", preset="small", epochs=1, device="cpu")
    assert record.improvement.rows[0][0] == "sface, at the start"
    name, _ = choose_embedder(ModelSettings(embedder=str(tmp_path / "run/model.onnx")), Manifest())
    data = api.open(tmp_path / "faces")
    crop = data.image(data.samples()["key"][0].as_py())[..., ::-1].copy()
    adapted, stock = load_embedder(name), load_embedder("sface")
    (vector, quality), (stock_vector, stock_quality) = (each.embed_with_quality(crop // 2) for each in (adapted, stock))
    assert adapted.threshold == stock.threshold and vector @ stock_vector > 0.98
    assert quality == pytest.approx(stock_quality, abs=0.03) and quality < 1
