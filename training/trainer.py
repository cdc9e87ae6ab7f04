"""The one training loop."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter

from facemill.common.errors import FacemillError
from facemill.common.grouping import Indices
from facemill.common.progress import Progress
from facemill.pipelines.workers import allowed_cores
from facemill.training.checkpoint import TrainingHistory, TrainingState
from facemill.training.devices import half_precision, pick_device, rank, reusing_memory, world_size
from facemill.training.runs import CURVES_FOLDER
from facemill.training.settings import Schedule, TrainSettings
from facemill.training.trainable import Trainable

_STEPS_BETWEEN_READINGS = 20  # reading a loss makes the CPU wait for the GPU


class DivergedError(FacemillError):
    """A loss is no longer a number."""


def fit(
    task: Trainable, schedule: Schedule, folder: Path, settings: TrainSettings, progress: Progress
) -> TrainingHistory:
    """Train `task`, carrying on from the checkpoint in `folder` if there is one, and leave it with its best weights."""
    trainer = _Trainer(task, schedule, folder, settings, progress)
    trainer.run()
    if trainer.state.best:
        task.load_state_dict(trainer.state.best)
    task.eval()
    return trainer.state.history


def rate_at(schedule: Schedule, done: float) -> float:
    """The learning rate when the share `done` of the run is over."""
    if done < schedule.warmup_share:
        return schedule.learning_rate * done / schedule.warmup_share
    if schedule.decay == "cosine":
        fallen = (done - schedule.warmup_share) / (1 - schedule.warmup_share)
        return schedule.learning_rate * (1 + math.cos(math.pi * fallen)) / 2
    return schedule.learning_rate * (0.1 ** ((done >= 0.25) + (done >= 0.5)) if schedule.decay == "steps" else 1)


def share_of(plan: Sequence[Indices], process: int, processes: int) -> list[Indices]:
    """One process's batches. The plan starts over where it does not divide, so that all take equally many steps."""
    return [plan[(start + process) % len(plan)] for start in range(0, len(plan), processes)]


class _Trainer:
    def __init__(self, task: Trainable, schedule: Schedule, folder: Path, settings: TrainSettings, progress: Progress):
        self.task, self.schedule, self.folder, self.settings, self.progress = task, schedule, folder, settings, progress
        self.device = pick_device(settings.device)
        self.on_gpu = self.device.type == "cuda"
        torch.backends.cudnn.deterministic = True
        task.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        half = half_precision(self.device) if settings.mixed_precision else None
        self.autocast = torch.autocast(self.device.type, half, enabled=half is not None)
        scaler = torch.GradScaler(self.device.type, enabled=half == torch.float16)
        self.state = TrainingState(task, _optimizer(task, schedule), scaler)
        self.resumed = self.state.restore(folder)
        self.model: nn.Module = _distributed(task) if world_size() > 1 else task
        self.threads = settings.loader_threads or (min(8, allowed_cores()) if self.on_gpu else 1)
        self.curves: SummaryWriter | None = None
        self.saved_at = time.monotonic()

    def run(self) -> None:
        history, epochs = self.state.history, self.schedule.epochs
        if len(history.epochs) >= epochs:
            return
        if history.processes != world_size():  # the batches are dealt anew, so the epoch starts over
            history.processes, history.step, history.sums = world_size(), 0, {}
        steps = len(self._plan(0))
        done = len(history.epochs) * steps + history.step
        if self.resumed:
            self.progress.note(f"Resuming from step {done:,} of {epochs * steps:,}.")
        self.progress.start("Training", epochs * steps)
        self.progress.advance(done)
        with ExitStack() as stack:
            stack.enter_context(reusing_memory())
            pool = ThreadPoolExecutor(self.threads)
            stack.callback(pool.shutdown, cancel_futures=True)
            if rank() == 0:
                self.curves = stack.enter_context(SummaryWriter(str(self.folder / CURVES_FOLDER), purge_step=done + 1))
            for epoch in range(len(history.epochs), epochs):
                plan = self._plan(epoch)
                self._train(epoch, len(plan), self._loaded(pool, plan[history.step :]))
                self._conclude(len(plan))
        if rank() == 0:
            self.state.save(self.folder)

    def _plan(self, epoch: int) -> list[Indices]:
        return share_of(self.task.plan(np.random.default_rng([self.settings.seed, epoch])), rank(), world_size())

    def _loaded(self, pool: ThreadPoolExecutor, plan: Sequence[Indices]) -> Iterator[list[Tensor]]:
        def load(indices: Indices) -> list[Tensor]:
            tensors = [torch.as_tensor(self.task.fetch(indices)), torch.as_tensor(indices)]
            if not self.on_gpu:
                return tensors
            with torch.cuda.device(self.device):  # a new thread would otherwise open a context on the first GPU
                return [tensor.pin_memory() for tensor in tensors]

        futures = (pool.submit(load, indices) for indices in plan)
        ahead = deque(islice(futures, 2 * self.threads))
        while ahead:
            asked_at = time.monotonic()
            tensors = ahead.popleft().result()
            self.state.history.waiting_s += time.monotonic() - asked_at
            ahead.extend(islice(futures, 1))
            yield [tensor.to(self.device, non_blocking=True) for tensor in tensors]

    def _train(self, epoch: int, steps: int, batches: Iterator[list[Tensor]]) -> None:
        history, optimizer, scaler = self.state.history, self.state.optimizer, self.state.scaler
        self.task.train()
        unread: list[dict[str, Tensor]] = []
        read_at = time.monotonic()
        for data, indices in batches:
            seeds = np.random.SeedSequence([self.settings.seed, epoch, history.step, rank()])
            torch.manual_seed(int(seeds.generate_state(1)[0]))
            rate = rate_at(self.schedule, (epoch + (history.step + 0.5) / steps) / self.schedule.epochs)
            for group in optimizer.param_groups:
                group["lr"] = rate
            with self.autocast:
                losses = self.model(data, indices)
            scaler.scale(losses["loss"]).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            unread.append({name: loss.detach() for name, loss in losses.items()})
            history.step += 1
            history.images += indices.numel() * world_size()
            self.progress.advance(1)
            due = rank() == 0 and time.monotonic() - self.saved_at >= self.settings.checkpoint_s
            if due or len(unread) == _STEPS_BETWEEN_READINGS or history.step == steps:
                self._read(unread, epoch * steps + history.step, rate)
                history.training_s += time.monotonic() - read_at
                if due:
                    self.state.save(self.folder)
                    self.saved_at = time.monotonic()
                unread, read_at = [], time.monotonic()

    def _read(self, losses: list[dict[str, Tensor]], step: int, rate: float) -> None:
        sums = self.state.history.sums
        for name in losses[0]:
            values = torch.stack([loss[name] for loss in losses]).tolist()
            if not all(map(math.isfinite, values)):
                raise DivergedError(
                    f"Training diverged by step {step:,}: its {name} is not a number. "
                    "Start a new run with a lower learning_rate."
                )
            sums[name] = sum(values, sums.get(name, 0.0))
            self._plot(f"train/{name}", sum(values) / len(values), step)
        self._plot("train/learning_rate", rate, step)

    def _conclude(self, steps: int) -> None:
        history = self.state.history
        self.task.eval()
        with torch.no_grad():
            figures = self.task.validate() if rank() == 0 else {}
        best = max((epoch["score"] for epoch in history.epochs if "score" in epoch), default=-math.inf)
        history.epochs.append({name: total / steps for name, total in history.sums.items()} | figures)
        history.step, history.sums = 0, {}
        if "score" not in figures or figures["score"] >= best:
            history.best_epoch = len(history.epochs)
            if "score" in figures:
                self.state.best = {name: tensor.to("cpu", copy=True) for name, tensor in self.task.state_dict().items()}
        for name, value in figures.items():
            self._plot(f"validation/{name}", value, len(history.epochs) * steps)

    def _plot(self, name: str, value: float, step: int) -> None:
        if self.curves:
            self.curves.add_scalar(name, value, step)


def _distributed(task: Trainable) -> nn.Module:
    """Buffers that are not saved are tables of labels, alike in every process and too large to send at each step."""
    saved = task.state_dict()
    tables = [name for name, _ in task.named_buffers() if name not in saved]
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(task, tables)  # type: ignore[no-untyped-call]
    return DistributedDataParallel(task)


def _optimizer(task: Trainable, schedule: Schedule) -> torch.optim.Optimizer:
    trained = [parameter for parameter in task.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.squeeze().ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in trained if p.squeeze().ndim <= 1], "weight_decay": 0.0},
    ]
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(groups, schedule.learning_rate, momentum=schedule.momentum)
    if schedule.optimizer == "adagrad":
        return torch.optim.Adagrad(groups, schedule.learning_rate)
    kind = torch.optim.Adam if schedule.optimizer == "adam" else torch.optim.AdamW
    return kind(groups, schedule.learning_rate, fused=trained[0].is_cpu or None)  # a GPU's default is batched already
