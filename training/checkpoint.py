"""All that a run needs to carry on after a kill, in one safetensors file that is replaced at once."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from facemill.common.errors import DamagedError
from facemill.storage.store import LocalStore
from facemill.training.models.vit import in_timm_layout, reshaped_like

CHECKPOINT_FILE = "checkpoint.safetensors"


class TrainingHistory(BaseModel):
    epochs: list[dict[str, float]] = []
    """Each finished epoch's mean losses and validation figures."""
    best_epoch: int = 0
    """The epoch whose weights are kept, counted from 1."""
    step: int = 0
    """Steps done in the current epoch, by each of `processes`."""
    processes: int = 1
    sums: dict[str, float] = {}
    """Of the losses of those steps."""
    scaler: dict[str, Any] = {}
    images: int = 0
    training_s: float = 0
    waiting_s: float = 0

    @property
    def images_per_s(self) -> float:
        return self.images / max(self.training_s, 1e-9)

    @property
    def waiting_share(self) -> float:
        """The share of training time spent waiting for the loader."""
        return self.waiting_s / max(self.training_s, 1e-9)


@dataclass
class TrainingState:
    """Random numbers need no saving: each step seeds its own."""

    task: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.GradScaler
    history: TrainingHistory = field(default_factory=TrainingHistory)
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        parts = {"task": self.task.state_dict(), "best": self.best}
        parts |= {f"optimizer{index}": moments for index, moments in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
        self.history.scaler = self.scaler.state_dict()
        save_tensors(folder / CHECKPOINT_FILE, tensors, {"history": self.history.model_dump_json()})

    def restore(self, folder: Path) -> bool:
        """Take up the folder's checkpoint, if it has one."""
        if not (path := folder / CHECKPOINT_FILE).exists():
            return False
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safetensors.safe_open(path, "pt") as file:
                self.history = TrainingHistory.model_validate_json(file.metadata()["history"])
                for key in file.keys():  # noqa: SIM118
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key).clone()
        except safetensors.SafetensorError as error:
            raise DamagedError(f"{path} is damaged ({error}). Delete it to train from the start.") from error
        self.task.load_state_dict(in_timm_layout(parts.pop("task"), self.task))
        self.best = in_timm_layout(parts.pop("best", {}), self.task)
        moments = {int(part.removeprefix("optimizer")): named for part, named in parts.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        for parameter, named in self.optimizer.state.items():
            for name, tensor in named.items():
                if tensor.ndim:  # fused optimizers need the parameter's layout
                    named[name] = torch.empty_like(parameter).copy_(reshaped_like(parameter, tensor))
        if self.history.scaler and self.scaler.is_enabled():
            self.scaler.load_state_dict(self.history.scaler)
        return True


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    data = safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)
    for left_by_a_kill in path.parent.glob(f"{path.name}.*.tmp"):
        left_by_a_kill.unlink()
    LocalStore(path.parent).write(path.name, data)
