import numpy as np
import pytest
import torch

from facemill.common.errors import UsageError
from facemill.common.progress import Progress
from facemill.training.train import make_recipe
from facemill.training.trainer import fit
from tests.training.support import tiny, two_spectra


def trained(name, dataset, folder, **changes):
    settings = tiny(**changes)
    recipe = make_recipe(name, dataset.snapshot(), settings)
    return recipe, fit(recipe, getattr(settings, name), folder, settings, Progress())


def planned(name, dataset, **changes):
    recipe = make_recipe(name, dataset.snapshot(), tiny(**changes))
    rows = np.concatenate(recipe.plan(np.random.default_rng(0)))
    return {column: recipe.samples[column].to_numpy()[rows] for column in recipe.samples.column_names}


@pytest.mark.parametrize("name", ["contrastive", "finetune", "defface", "diu"])
def test_each_recipe_learns_and_only_from_the_train_split(name, dataset, teacher, tmp_path):
    assert set(planned(name, dataset, diu__teacher=teacher)["split"].ravel()) == {"train"}
    changes = {f"{name}__epochs": 16, f"{name}__learning_rate": 0.01, "diu__distillation_weight": 0.05}
    recipe, history = trained(name, dataset, tmp_path, diu__teacher=teacher, **changes)
    assert history.epochs[-1]["loss"] < 0.9 * history.epochs[0]["loss"]
    assert set(recipe.samples["split"].to_numpy()[recipe.pairs.first]) == {"validation"}


def test_max_samples_bounds_a_run(dataset):
    assert len(planned("finetune", dataset, finetune__max_samples=18)["key"]) == 18


@pytest.mark.parametrize(("rule", "crosses"), [("identity", True), ("tracklet", False)])
def test_contrastive_pairs_cross_shots_unless_the_paper_s_rule_is_asked_for(dataset, rule, crosses):
    pairs = planned("contrastive", dataset, contrastive__pairs=rule)
    assert np.equal(*pairs["identity_id"].T).all() and np.not_equal(*pairs["key"].T).all()
    assert np.not_equal(*pairs["tracklet_id"].T).any() == crosses


@pytest.mark.parametrize(("label", "loss"), [("spectrum", "softmax"), ("details.camera", "cosface")])
def test_finetune_predicts_any_label(dataset, tmp_path, label, loss):
    changes = {"label": label, "loss": loss, "epochs": 10, "learning_rate": 0.01}
    recipe, history = trained("finetune", dataset, tmp_path, **{f"finetune__{k}": v for k, v in changes.items()})
    assert len(recipe.classes) == 2
    assert history.epochs[history.best_epoch - 1]["validation_label_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("row", "terms", "parts"),
    [
        ("baseline", set(), set()),
        ("d-net", {"identity", "triplet"}, {"face", "light"}),
        ("f-net", {"identity", "triplet"}, {"face", "light", "gate"}),
        ("full", {"identity", "triplet", "correlation"}, {"face", "light", "gate"}),
        ("paired", {"identity", "triplet", "correlation"}, {"face", "light", "gate"}),
    ],
)
def test_each_row_of_defface_s_ablation(dataset, row, terms, parts):
    recipe, seen = make_recipe("defface", dataset.snapshot(), tiny(defface__ablation=row)), []
    recipe.backbone.stem.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    batch = recipe.plan(np.random.default_rng(0))[0]
    losses = recipe(torch.as_tensor(recipe.fetch(batch)), torch.as_tensor(batch))
    losses.pop("loss").backward()
    assert set(losses) == terms and all(parameter.grad is not None for parameter in recipe.parameters())
    assert {name.split(".")[0] for name in recipe.backbone.state_dict()} - {"stem", "body", "widen", "head"} == parts
    anchor, positive, negative = seen[0].unflatten(0, (-1, 3)).mean((0, 2, 3, 4))
    assert max(anchor, positive) < negative - 0.3
    assert (recipe.people[batch[:, 0]] == recipe.people[batch[:, 2]]).all() == (row == "paired")


def test_diu_changes_only_the_stem_and_the_lower_blocks(dataset, teacher, tmp_path):
    before = make_recipe("diu", dataset.snapshot(), tiny(diu__teacher=teacher))
    batch = before.plan(np.random.default_rng(0))[0]
    assert before(torch.as_tensor(before.fetch(batch)), torch.as_tensor(batch))["distillation"] < 1e-5
    after, _ = trained("diu", dataset, tmp_path, diu__teacher=teacher, diu__blocks=1)
    lower = {id(parameter) for block in after.backbone.blocks()[:2] for parameter in block}
    for name, tensor in after.state_dict(keep_vars=True).items():
        assert torch.equal(tensor, before.state_dict()[name]) == (id(tensor) not in lower), name
    pairs = planned("diu", dataset, diu__teacher=teacher)
    assert (pairs["spectrum"] == ["visible", "infrared"]).all() and np.equal(*pairs["identity_id"].T).all()


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("finetune", {"finetune__label": "identity"}, "not a label. Take one of .*identity_id"),
        ("finetune", {"finetune__label": "pose"}, "only 'frontal' for pose"),
        ("finetune", {"finetune__start": "nowhere"}, "neither sface, a run nor a file"),
        ("defface", {"defface__dark_variant": "low_light"}, "no variant 'low_light', only original"),
        ("diu", {"diu__target": "thermal"}, "the snapshot has 'infrared', 'visible'"),
        ("diu", {"diu__blocks": 9}, "only 2 blocks"),
    ],
)
def test_what_cannot_be_learned_is_explained(dataset, teacher, name, changes, message):
    with pytest.raises(UsageError, match=message):
        make_recipe(name, dataset.snapshot(), tiny(diu__teacher=teacher, **changes))


@pytest.mark.parametrize("name", ["contrastive", "finetune", "defface", "diu"])
def test_too_few_people(name, teacher, tmp_path):
    with pytest.raises(UsageError, match="too little to learn from"):
        trained(name, two_spectra(tmp_path / "a", ["train", "validation"]), tmp_path, diu__teacher=teacher)
    recipe, history = trained(name, two_spectra(tmp_path / "b", ["train"] * 2), tmp_path, diu__teacher=teacher)
    assert (
        history.best_epoch == 2 and "training_auc" in recipe.scores().figures() and "too few people" in recipe.notes[0]
    )
