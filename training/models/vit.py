"""A vision transformer with token masking and mean pooling."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from facemill.training.models.backbone import Backbone


class VisionTransformer(Backbone):
    def __init__(self, size_px: int, patch_px: int, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.size_px = size_px
        self.architecture = {"kind": "vit", "size_px": size_px, "patch_px": patch_px}
        self.architecture |= {"width": width, "depth": depth, "heads": heads}
        self.patch_px = patch_px
        self.projection = nn.Linear(3 * patch_px**2, width)
        # Mean pooling forgets where a token lay, so positions start as strong as the patches themselves.
        self.position = nn.Parameter(0.3 * torch.randn((size_px // patch_px) ** 2, width))
        self.body = nn.Sequential(*(_Layer(width, heads) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)

    def forward(self, images: Tensor, mask_share: float = 0.0) -> Tensor:
        """Masked patches are dropped before the projection, so they cost nothing."""
        side, patch = self.size_px // self.patch_px, self.patch_px
        patches = _standardised(images).reshape(-1, 3, side, patch, side, patch).permute(0, 2, 4, 3, 5, 1)
        patches = patches.reshape(-1, side**2, 3 * patch**2)
        position: Tensor = self.position
        if mask_share:
            count = max(1, round(side**2 * (1 - mask_share)))
            kept = torch.rand(patches.shape[:2], device=images.device).argsort(1)[:, :count]
            patches, position = patches.take_along_dim(kept[..., None], 1), functional.embedding(kept, position)
        tokens: Tensor = self.norm(self.body(self.projection(patches) + position))
        return tokens.mean(1)

    def blocks(self) -> list[list[nn.Parameter]]:
        return [[*self.projection.parameters(), self.position], *(list(layer.parameters()) for layer in self.body)]


def _standardised(images: Tensor) -> Tensor:
    """Without each picture's own tint and contrast, which would swamp the mean of its tokens."""
    deviations = images - images.mean((2, 3), keepdim=True)
    return deviations / (deviations.square().mean((1, 2, 3), keepdim=True).sqrt() + 2)


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.attend(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.merge(torch.cat(attended.unbind(1), 2))
        result: Tensor = tokens + self.mlp(tokens)
        return result
