import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
import safetensors.torch
import torch

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.training.models import operators
from facemill.training.models.iresnet import STAGES, IResNet
from facemill.training.models.load import load_backbone, read_weights
from facemill.training.models.vit import VisionTransformer, reshaped_like
from facemill.training.recipes.defface import build_model
from facemill.training.settings import DeffaceSettings
from facemill.training.train import complexity, make_recipe
from facemill.training.trainer import fit
from tests.training.support import tiny, write_residual_onnx

RELEASED = Path(__file__).with_name("released-vit")
"""A finished run's weights and its last checkpoint, as facemill 0.1 wrote them for `two_spectra`, at width 8."""


def test_defface_has_about_the_paper_s_size():
    baseline, full = (complexity(build_model(DeffaceSettings(ablation=row))) for row in ("baseline", "full"))
    assert baseline == pytest.approx({"parameters": 1.21e6, "multiply_adds": 289e6}, rel=0.01)
    assert full == pytest.approx({"parameters": 1.43e6, "multiply_adds": 311e6}, rel=0.04)


def test_tokens_are_masked_in_training_only():
    model, seen = VisionTransformer(16, 4, 8, 1, 2, mask_share=0.75), []
    model.net.blocks.register_forward_hook(lambda _, inputs, output: seen.append(output.shape))
    images = torch.rand(1, 3, 16, 16).expand(2, -1, -1, -1) * 255
    masked, whole = model.train()(images), model.eval()(images)
    assert seen == [(2, 4, 8), (2, 16, 8)]
    assert not torch.allclose(*masked) and torch.allclose(*whole, atol=1e-6)


def test_a_transformer_that_the_release_stored_gives_the_same_vectors():
    picture = (torch.arange(768.0) * 37 % 256).reshape(1, 3, 16, 16)
    from_the_release = [-0.01995, -0.06879, 0.47296, 0.12005, -0.97436, 0.69145, 0.15744, -0.37706]
    assert load_backbone(str(RELEASED))(picture)[0].tolist() == pytest.approx(from_the_release, abs=2e-5)


def test_a_checkpoint_of_the_release_resumes_with_each_moment_at_its_weight(dataset, tmp_path):
    shutil.copy(RELEASED / "checkpoint.safetensors", tmp_path)
    settings = tiny(encoder__width=8, contrastive__epochs=3)
    recipe = make_recipe("contrastive", dataset.snapshot(), settings)
    before = safetensors.torch.load_file(RELEASED / "checkpoint.safetensors")
    history = fit(recipe, settings.contrastive, tmp_path, settings, Progress())
    after = safetensors.torch.load_file(tmp_path / "checkpoint.safetensors")
    assert len(history.epochs) == 3
    for name in (name for name in before if name.endswith("exp_avg_sq")):
        assert (after[name] >= 0.99 * reshaped_like(after[name], before[name])).all()  # Adam's slow decay


def test_an_insightface_model_takes_bytes_in_any_batch_and_splits_into_blocks(teacher):
    model, images = load_backbone(teacher), torch.rand(3, 3, 16, 16) * 255
    original = ort.InferenceSession(teacher)
    expected = np.concatenate([original.run(None, {"input.1": x[None].numpy() / 127.5 - 1})[0] for x in images])
    np.testing.assert_allclose(model(images).detach(), expected, atol=1e-3)
    written = ort.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(
        written.run(None, {written.get_inputs()[0].name: images.numpy()})[0], expected, atol=1e-3
    )
    assert [len(block) for block in model.blocks()] == [3, 7, 7]
    assert model.features(images, ["t1"])["t1"].shape == (3, 8, 8, 8)


@pytest.mark.shared
def test_sface_loads_with_a_stem_and_thirteen_blocks():
    model = load_backbone("sface")
    assert len(model.blocks()) == 14 and model(torch.zeros(2, 3, 112, 112)).shape == (2, 128)


def test_a_model_that_torch_would_run_differently_is_refused(teacher, monkeypatch, tmp_path):
    with pytest.raises(UsageError, match="cannot be trained: Tanh"):
        load_backbone(write_residual_onnx(tmp_path / "tanh.onnx", "Tanh"))
    monkeypatch.setitem(operators.OPERATORS, "PRelu", lambda _, x, slope: x.relu())
    with pytest.raises(FacemillError, match="another result in torch than in onnxruntime"):
        load_backbone(teacher)


def test_ir_50_and_ir_101_have_the_published_sizes():
    with torch.device("meta"):
        sizes = [sum(p.numel() for p in IResNet(STAGES[blocks], bgr=True).parameters()) for blocks in (24, 49)]
    assert sizes == pytest.approx([43.59e6, 65.15e6], abs=0.01e6)


def test_adaface_checkpoints_take_their_own_colour_order(tmp_path):
    model, images = IResNet(STAGES[8], bgr=False).eval(), torch.rand(1, 3, 112, 112) * 255
    weights = model.state_dict()
    lightning = {
        "state_dict": {f"model.{k}": v for k, v in weights.items()} | {"head.kernel": torch.ones(2)},
        "epoch": 3,
    }
    torch.save(lightning, tmp_path / "adaface.ckpt")
    safetensors.torch.save_file({f"model.net.{k}": v for k, v in weights.items()}, tmp_path / "model.safetensors")
    with torch.no_grad():
        expected = model(images)
        torch.testing.assert_close(load_backbone(str(tmp_path / "adaface.ckpt"))(images.flip(1)), expected)
        torch.testing.assert_close(load_backbone(str(tmp_path / "model.safetensors"))(images), expected)
    (tmp_path / "model.yaml").write_text("color_space: 'BGR'\n")
    assert load_backbone(str(tmp_path / "model.safetensors")).bgr


def test_a_pickle_s_code_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    content = {"state_dict": {"weight": torch.ones(1)}, "callbacks": {Namespace: Touch()}, "options": Namespace(rate=1)}
    torch.save(content, tmp_path / "model.ckpt")
    assert read_weights(tmp_path / "model.ckpt") == content["state_dict"]
    torch.save(content, tmp_path / "old.ckpt", _use_new_zipfile_serialization=False)
    with pytest.raises(UsageError, match="never loaded"):
        read_weights(tmp_path / "old.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["model.onnx", "model.safetensors", "model.pt", "model"])
def test_a_file_that_is_no_model_is_named(tmp_path, name):
    (tmp_path / name).write_text("<html>Sign in</html>")
    with pytest.raises(UsageError, match=name):
        load_backbone(str(tmp_path / name))
