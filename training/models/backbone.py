"""What every face model offers."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

from torch import Tensor, nn

from facemill.common.errors import UsageError


class Backbone(nn.Module):
    """From square RGB pictures, floats of 0 to 255 with channels first, to one vector each."""

    size_px: int
    architecture: dict[str, Any]
    """The `kind` of model and its constructor's arguments, by which a run's weights are loaded again."""

    def blocks(self) -> list[list[nn.Parameter]]:
        """The weights of the stem and then of each block, from the bottom up. The head is left out."""
        raise UsageError(f"The blocks of a {type(self).__name__} cannot be trained separately.")

    def feature_map(self, images: Tensor) -> Tensor:
        """The last convolutional map, which `embed_map` takes on to the vectors."""
        raise UsageError(f"A {type(self).__name__} has no last feature map to adapt. Start from a convolutional model.")

    def embed_map(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def layers(self) -> list[str]:
        return [name for name, _ in self.named_modules() if name]

    def features(self, images: Tensor, names: Sequence[str]) -> dict[str, Tensor]:
        """The outputs of the named layers."""
        self.check_layers(names)
        found: dict[str, Tensor] = {}

        def keep(name: str, _module: nn.Module, _inputs: object, output: Tensor) -> None:
            found[name] = output.clone()  # an in-place ReLU may follow

        hooks = [self.get_submodule(name).register_forward_hook(partial(keep, name)) for name in names]
        try:
            self(images)
        finally:
            for hook in hooks:
                hook.remove()
        if unused := [name for name in names if name not in found]:
            raise UsageError(f"The layer '{unused[0]}' only holds other layers. Name one of those.")
        return {name: found[name] for name in names}

    def check_layers(self, names: Sequence[str]) -> None:
        layers = self.layers()
        for name in names:
            if name not in layers:
                nearest = ", ".join(get_close_matches(name, layers, n=5, cutoff=0))
                raise UsageError(f"The model has no layer '{name}'. The nearest are {nearest}.")


def centred(images: Tensor) -> Tensor:
    """From 0 to 255, to -1 to 1."""
    return images / 127.5 - 1
