"""A whole run of a recipe: from a snapshot to a model, with its report."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from facemill.common.progress import Progress
from facemill.pipelines.registry import sha256_of
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.selection.select import narrowed
from facemill.storage.selection.settings import SelectionSettings
from facemill.training.checkpoint import CHECKPOINT_FILE
from facemill.training.devices import from_first_rank, pick_device, process_group, rank, to_batch, why_no_gpu
from facemill.training.export import export
from facemill.training.improvement import improvement
from facemill.training.models.backbone import Backbone
from facemill.training.models.load import model_file
from facemill.training.recipes.base import TrainingRecipe
from facemill.training.recipes.contrastive import Contrastive
from facemill.training.recipes.defface import Defface
from facemill.training.recipes.diu import Diu
from facemill.training.recipes.finetune import Finetune
from facemill.training.report import write_report
from facemill.training.runs import Run, RunRecord, open_run
from facemill.training.settings import RecipeName, TrainSettings
from facemill.training.trainer import fit

_RECIPES: dict[RecipeName, Callable[[Snapshot, TrainSettings], TrainingRecipe]] = {
    "contrastive": Contrastive,
    "finetune": Finetune,
    "defface": Defface,
    "diu": Diu,
}


def train(
    name: RecipeName,
    dataset: str,
    out: str | Path,
    settings: TrainSettings,
    snapshot: int | None,
    progress: Progress,
    selection: SelectionSettings | None = None,
) -> RunRecord | None:
    """Run a recipe in `out`, or finish the run there. Under `torchrun`, only the first process gets the record."""
    with process_group(pick_device(settings.device)):
        if rank():
            if number := from_first_rank(0):
                selected = narrowed(Dataset(dataset).snapshot(number), selection or SelectionSettings(), "training")
                recipe = make_recipe(name, selected, settings)
                fit(recipe, getattr(settings, name), Path(out).expanduser(), settings, Progress())
            return None
        decisive = settings.of(name)
        if start := settings.start_of(name):
            decisive["start_sha256"] = sha256_of(model_file(start))
        with open_run(name, dataset, out, decisive, snapshot, selection, progress) as run:
            if from_first_rank(0 if run.record.finished else run.snapshot.number):
                _complete(name, run, settings, progress)
            else:
                progress.note("Nothing to do: this run has already finished.")
            return run.record


def make_recipe(name: RecipeName, snapshot: Snapshot, settings: TrainSettings) -> TrainingRecipe:
    torch.manual_seed(settings.seed)
    return _RECIPES[name](snapshot, settings)


def complexity(backbone: Backbone) -> dict[str, float]:
    """Weights, and the multiply-adds of one picture's convolutions and products, which face papers call FLOPs."""
    device = next(backbone.parameters()).device
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        backbone.eval()(torch.zeros(1, 3, backbone.size_px, backbone.size_px, device=device))
    return {"parameters": sum(p.numel() for p in backbone.parameters()), "multiply_adds": counter.get_total_flops() / 2}


def _complete(name: RecipeName, run: Run, settings: TrainSettings, progress: Progress) -> None:
    progress.start("Preparing", None)
    if settings.preset == "paper" and pick_device(settings.device).type == "cpu":
        progress.note("The paper's settings are meant for a GPU, and this is a CPU. --preset small takes minutes.")
    if settings.device == "auto" and (cause := why_no_gpu()):
        run.notes.append(f"Training is on the CPU, because {cause}")
        progress.note(run.notes[-1])
    recipe = make_recipe(name, run.snapshot, settings).eval()
    before = recipe.tests()
    history = fit(recipe, getattr(settings, name), run.folder, settings, progress)
    progress.start("Exporting", None)
    after = recipe.tests()
    scores, ordinary = next(iter(after.values())), [*after.values()][-1]
    metrics = {"training_samples": len(recipe.train_rows), "kept_epoch": history.best_epoch} | scores.figures()
    metrics |= {f"start_{key}": value for key, value in next(iter(before.values())).figures().items()}
    if history.epochs:
        metrics |= {key: value for key, value in history.epochs[history.best_epoch - 1].items() if key != "score"}
        metrics |= {"images_per_s": history.images_per_s, "waiting_for_data_share": history.waiting_share}
    metrics |= {"same_person_cosine": recipe.threshold(ordinary)} | complexity(recipe.backbone) | recipe.facts()
    export(recipe, run.record, ordinary, to_batch(recipe.images[recipe.train_rows[:3]]), run.folder)
    compared = improvement(settings.start_of(name) or "the untrained model", before, after)
    run.record = run.record.model_copy(update={"improvement": compared})
    shown = run.record.model_copy(update={"metrics": metrics, "notes": run.notes + recipe.notes})
    write_report(run, shown, history, scores)
    run.finish(metrics, recipe.notes)
    (run.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
