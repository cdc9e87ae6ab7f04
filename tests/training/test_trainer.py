import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from facemill.common.errors import DamagedError, FacemillError
from facemill.common.progress import Progress
from facemill.settings import load_settings
from facemill.training.settings import DeffaceSettings, Schedule
from facemill.training.train import make_recipe
from facemill.training.trainer import fit, rate_at, share_of
from tests.training.support import tiny


class StopAfter(Progress):
    def __init__(self, steps):
        self.left = steps

    def advance(self, amount):
        self.left -= amount
        if self.left < 0:
            raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("name", "optimizer"), [("contrastive", "adamw"), ("finetune", "adagrad"), ("defface", "sgd"), ("diu", "adam")]
)
def test_an_interrupted_run_resumes_to_the_same_weights(name, optimizer, dataset, teacher, tmp_path):
    settings = tiny(checkpoint_s=0, diu__teacher=teacher, **{f"{name}__optimizer": optimizer})

    def run(folder, progress):
        recipe = make_recipe(name, dataset.snapshot(), settings)
        return recipe, fit(recipe, getattr(settings, name), tmp_path / folder, settings, progress)

    whole, history = run("whole", Progress())
    for steps in (1, 2, 3) if name == "diu" else (1, 4, 6):  # within an epoch, and at its end
        with pytest.raises(KeyboardInterrupt):
            run("broken", StopAfter(steps))
    resumed, resumed_history = run("broken", Progress())
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed_history.epochs == history.epochs
    curves = EventAccumulator(str(tmp_path / "whole/tensorboard")).Reload()
    assert {"train/loss", "validation/validation_auc"} <= set(curves.Tags()["scalars"])


def test_the_best_epoch_is_kept(dataset, tmp_path):
    settings, weights, scores = tiny(contrastive__epochs=3), [], iter([0.6, 0.9, 0.7])
    recipe = make_recipe("contrastive", dataset.snapshot(), settings)
    recipe.validate = lambda: weights.append(recipe.backbone.net.pos_embed.clone()) or {"score": next(scores)}
    assert fit(recipe, settings.contrastive, tmp_path, settings, Progress()).best_epoch == 2
    assert [torch.equal(recipe.backbone.net.pos_embed, epoch) for epoch in weights] == [False, True, False]


def test_divergence_and_a_damaged_checkpoint_are_explained(dataset, tmp_path):
    settings = tiny(contrastive__learning_rate=1e30)
    recipe = make_recipe("contrastive", dataset.snapshot(), settings)
    with pytest.raises(FacemillError, match="lower learning_rate"):
        fit(recipe, settings.contrastive, tmp_path, settings, Progress())
    (tmp_path / "checkpoint.safetensors").write_bytes(b"\xff" * 100)
    with pytest.raises(DamagedError, match="Delete it"):
        fit(recipe, settings.contrastive, tmp_path, settings, Progress())


@pytest.mark.parametrize(("batches", "processes"), [(1, 2), (5, 2), (6, 3), (2, 8)])
def test_every_process_takes_equally_many_steps(batches, processes):
    shares = [share_of(list(range(batches)), process, processes) for process in range(processes)]
    assert {len(share) for share in shares} == {-(-batches // processes)}
    assert set(np.ravel(shares)) == set(range(batches))


def test_learning_rates():
    rates = [rate_at(DeffaceSettings(), epoch / 80) for epoch in (0, 19.9, 20, 39.9, 40, 79)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-5, 1e-6, 1e-6])
    cosine = Schedule(learning_rate=1, warmup_share=0.2)
    assert [rate_at(cosine, done) for done in (0.1, 0.2, 0.6, 1)] == pytest.approx([0.5, 1, 0.5, 0])


def test_a_preset_fills_only_what_is_not_given():
    train = load_settings(None, {"train.preset": "small", "train.defface.epochs": 80}).train
    assert (train.defface.epochs, train.defface.start, train.defface.low_light) == (80, "sface", "sensor")
    assert train.model_dump(exclude_unset=True)["defface"] == {"epochs": 80}
