"""Each loss against its formula, worked one number at a time."""

import math

import pytest
import torch
from torch.nn import functional

from facemill.training import losses
from facemill.training.models.prelu import prelu


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def cosine(a, b):
    return functional.cosine_similarity(a, b, dim=0).item()


@pytest.mark.parametrize("people", [None, [0, 1, 0, 2]])
def test_info_nce_leaves_known_same_person_pairs_out_of_the_negatives(people):
    pairs, terms = torch.randn(4, 2, 5), []
    who = people or range(4)
    for pair in range(4):
        for side in range(2):
            rivals = [
                pairs[pair, 1 - side],
                *(v for other in range(4) if who[other] != who[pair] for v in pairs[other]),
            ]
            weights = [math.exp(cosine(pairs[pair, side], rival) / 0.2) for rival in rivals]
            terms.append(-math.log(weights[0] / sum(weights)))
    assert losses.info_nce(pairs, 0.2, people and torch.tensor(people)).item() == pytest.approx(
        sum(terms) / 8, rel=1e-5
    )


@pytest.mark.parametrize("kind", ["adaface", "arcface", "cosface"])
def test_margins(kind):
    head, labels = losses.MarginHead(6, 3, kind, 64), torch.tensor([0, 2, 1])
    vectors = functional.normalize(torch.randn(3, 6)) * torch.tensor([[2.0], [30], [90]])
    logits = head(vectors, labels)
    norms = vectors.norm(dim=1)
    mean, std = 0.99 * 20 + 0.01 * norms.mean().item(), 0.99 * 100 + 0.01 * norms.std().item()
    for row, label in enumerate(labels):
        expected = [cosine(vectors[row], weight) for weight in head.weight]
        angle, quality = math.acos(expected[label]), 0.333 * (norms[row].item() - mean) / (std + 0.001)
        expected[label] = {
            "adaface": math.cos(angle - 0.4 * quality) - (0.4 + 0.4 * quality),
            "arcface": math.cos(angle + 0.5),
            "cosface": math.cos(angle) - 0.35,
        }[kind]
        assert (logits[row] / 64).tolist() == pytest.approx(expected, abs=1e-5)


def test_defface_s_losses():
    light = torch.tensor([[[2.0, 0], [0, 3], [1, 0]], [[1, 0], [1, 0], [0, 1]]])
    assert losses.illumination_triplet(light, 0.2).item() == pytest.approx((2.2 + 0) / 2)
    assert losses.correlation(light[:, 0], light[:, 1]).tolist() == pytest.approx([0, math.e - 1])


def test_diu_s_contrastive_loss_is_torch_s_on_half_genuine_pairs():
    source, target = torch.randn(2, 2, 5)
    signs = torch.tensor([1, 1, -1, -1])
    expected = functional.cosine_embedding_loss(source[[0, 1, 0, 1]], target[[0, 1, 1, 0]], signs, margin=-0.3)
    assert losses.cosine_contrastive(source, target, torch.eye(2).bool(), -0.3).item() == pytest.approx(expected.item())


def test_distillation_is_not_squared_and_has_a_gradient_at_zero():
    student = torch.tensor([[3.0, 0], [0, 1]], requires_grad=True)
    loss = losses.distillation(student, torch.tensor([[1.0, 0], [1, 0]]))
    loss.backward()
    assert loss.item() == pytest.approx(math.sqrt(2) / 2) and student.grad.isfinite().all()


@pytest.mark.parametrize("slopes", [1, 3])
def test_prelu_has_torch_s_gradients(slopes):
    inputs = torch.randn(2, 3, 4, 4, requires_grad=True), torch.randn(slopes, requires_grad=True)
    ours, theirs = (torch.autograd.grad(f(*inputs).sin().sum(), inputs) for f in (prelu, functional.prelu))
    torch.testing.assert_close(ours, theirs)
