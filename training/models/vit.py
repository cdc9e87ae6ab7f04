"""timm's vision transformer, with token masking and mean pooling."""

import re

import torch
from torch import Tensor, nn

from facemill.training.models.backbone import Backbone

_TIMM_NAMES = {
    r"position": r"net.pos_embed",
    r"projection\.": r"net.patch_embed.proj.",
    r"body\.(\d+)\.attend\.0\.": r"net.blocks.\2.norm1.",
    r"body\.(\d+)\.attend\.1\.": r"net.blocks.\2.attn.qkv.",
    r"body\.(\d+)\.merge\.": r"net.blocks.\2.attn.proj.",
    r"body\.(\d+)\.mlp\.0\.": r"net.blocks.\2.norm2.",
    r"body\.(\d+)\.mlp\.1\.": r"net.blocks.\2.mlp.fc1.",
    r"body\.(\d+)\.mlp\.3\.": r"net.blocks.\2.mlp.fc2.",
    r"norm\.": r"net.norm.",
}
"""By their names in the runs of facemill 0.1."""


class VisionTransformer(Backbone):
    def __init__(self, size_px: int, patch_px: int, width: int, depth: int, heads: int, mask_share: float = 0) -> None:
        """`mask_share` of each picture's tokens is dropped, in training mode only."""
        from timm.models import vision_transformer  # slow to import, and most recipes do without it

        super().__init__()
        self.size_px = size_px
        self.architecture = {"kind": "vit", "size_px": size_px, "patch_px": patch_px}
        self.architecture |= {"width": width, "depth": depth, "heads": heads}
        self.net = vision_transformer.VisionTransformer(
            img_size=size_px,
            patch_size=patch_px,
            embed_dim=width,
            depth=depth,
            num_heads=heads,
            patch_drop_rate=mask_share,
            num_classes=0,
            class_token=False,
            global_pool="avg",
            fc_norm=False,
            norm_layer=nn.LayerNorm,
            weight_init="reset",
        )
        # Mean pooling forgets where a token lay, so positions start as strong as the patches themselves.
        self.net.pos_embed = nn.Parameter(0.3 * torch.randn(1, (size_px // patch_px) ** 2, width))

    def forward(self, images: Tensor) -> Tensor:
        vectors: Tensor = self.net(_standardised(images))
        return vectors

    def blocks(self) -> list[list[nn.Parameter]]:
        stem = [*self.net.patch_embed.parameters(), self.net.get_parameter("pos_embed")]
        return [stem, *(list(block.parameters()) for block in self.net.blocks)]


def in_timm_layout(weights: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """A run's weights for its `model`. Only those of a transformer that facemill 0.1 stored are changed."""
    if "backbone.position" not in weights:
        return weights
    converted, own = {}, {name.removeprefix("backbone."): tensor for name, tensor in model.state_dict().items()}
    for name, tensor in weights.items():
        for old, new in _TIMM_NAMES.items():
            name = re.sub(rf"^(backbone\.){old}", rf"\1{new}", name)
        converted[name] = reshaped_like(own.get(name.removeprefix("backbone."), tensor), tensor)
    return converted


def reshaped_like(parameter: Tensor, stored: Tensor) -> Tensor:
    """facemill 0.1 stored the patch kernel flat with its channels last, and the positions with no batch axis."""
    if stored.ndim == 2 and parameter.ndim == 4:
        return stored.reshape(len(stored), *parameter.shape[2:], -1).permute(0, 3, 1, 2)
    return stored[None] if stored.ndim == 2 and parameter.ndim == 3 else stored


def _standardised(images: Tensor) -> Tensor:
    """Without each picture's own tint and contrast, which would swamp the mean of its tokens."""
    deviations = images - images.mean((2, 3), keepdim=True)
    return deviations / (deviations.square().mean((1, 2, 3), keepdim=True).sqrt() + 2)
