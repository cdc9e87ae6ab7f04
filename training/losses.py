"""The papers' losses. All are computed in float32, whatever precision the model ran in."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from facemill.training.settings import MarginLoss

MARGINS: dict[MarginLoss, float] = {"adaface": 0.4, "arcface": 0.5, "cosface": 0.35}
_EPSILON = 1e-3


def cosine_matrix(rows: Tensor, columns: Tensor) -> Tensor:
    with torch.autocast(rows.device.type, enabled=False):
        return functional.normalize(rows.float()) @ functional.normalize(columns.float()).T


def info_nce(pairs: Tensor, temperature: float, people: Tensor | None = None) -> Tensor:
    """Each picture of N x 2 embedded pairs must pick its partner from all the others.

    With each pair's person in `people`, that person's other pairs are left out of the choice.
    """
    vectors = pairs.flatten(0, 1)
    own = torch.arange(len(vectors), device=vectors.device)
    partner = own ^ 1
    groups = own // 2 if people is None else people.repeat_interleave(2)
    left_out = (groups[:, None] == groups) & (partner[:, None] != own)
    logits = cosine_matrix(vectors, vectors) / temperature
    return functional.cross_entropy(logits.masked_fill(left_out, -math.inf), partner)


def illumination_triplet(light: Tensor, margin: float) -> Tensor:
    """DeFFace's equation 5 on N x 3 light features: anchor, positive and negative."""
    anchor, positive, negative = functional.normalize(light.float(), dim=2).unbind(1)
    return ((anchor - positive).square().sum(1) - (anchor - negative).square().sum(1) + margin).relu().mean()


def correlation(face: Tensor, light: Tensor) -> Tensor:
    """The term of DeFFace's equation 6, for each picture."""
    return functional.cosine_similarity(face.float(), light.float()).square().expm1()


def cosine_contrastive(source: Tensor, target: Tensor, same: Tensor, margin: float) -> Tensor:
    """DIU's loss over every pair of a source and a target, with genuine and impostor pairs weighing half each."""
    cosines = cosine_matrix(source, target)
    genuine = ((1 - cosines) * same).sum() / same.sum()
    impostor = ((cosines - margin).relu() * ~same).sum() / (~same).sum().clamp(min=1)
    return (genuine + impostor) / 2


def distillation(student: Tensor, teacher: Tensor) -> Tensor:
    """DIU's equation 2, on unit vectors. It is not squared."""
    distances: Tensor = torch.linalg.vector_norm(functional.normalize(student.float()) - teacher, dim=1)
    return distances.mean()


class MarginHead(nn.Module):
    """A prediction layer of cosines, which in training holds the true class to a margin."""

    norm_mean: Tensor
    norm_std: Tensor

    def __init__(self, features: int, classes: int, kind: MarginLoss, scale: float) -> None:
        super().__init__()
        self.kind, self.scale = kind, scale
        self.weight = nn.Parameter(functional.normalize(torch.randn(classes, features)))
        self.register_buffer("norm_mean", torch.tensor(20.0))
        self.register_buffer("norm_std", torch.tensor(100.0))

    def forward(self, embeddings: Tensor, labels: Tensor | None = None) -> Tensor:
        cosines = cosine_matrix(embeddings, self.weight).clamp(_EPSILON - 1, 1 - _EPSILON)
        if labels is None:
            return self.scale * cosines
        margin = MARGINS[self.kind]
        # AdaFace is ArcFace for the worst pictures (-1) and CosFace for average ones (0).
        quality = self._quality(embeddings) if self.kind == "adaface" else -1.0 if self.kind == "arcface" else 0.0
        angles = (cosines.gather(1, labels[:, None]).acos() - margin * quality).clamp(_EPSILON, math.pi - _EPSILON)
        return self.scale * cosines.scatter(1, labels[:, None], angles.cos() - margin * (1 + quality))

    @torch.no_grad()
    def _quality(self, embeddings: Tensor) -> Tensor:
        """How each embedding's length compares with the running lengths, from -1 to 1."""
        norms: Tensor = torch.linalg.vector_norm(embeddings.float(), dim=1, keepdim=True).clamp(_EPSILON, 100)
        if self.training and len(norms) > 1:
            self.norm_mean.lerp_(norms.mean(), 0.01)
            self.norm_std.lerp_(norms.std(), 0.01)
        return (0.333 * (norms - self.norm_mean) / (self.norm_std + _EPSILON)).clamp(-1, 1)
