"""A run's model as files: safetensors for training on, and ONNX for use."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper
from torch import Tensor

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.embedder import CLEAR_NORM_KEY, SFACE_CLEAR_NORM, THRESHOLD_KEY
from facemill.pipelines.faces.runtime import open_session
from facemill.pipelines.faces.trained import EER_KEY, PEOPLE_KEY, RECIPE_KEY
from facemill.storage.store import LocalStore
from facemill.training.checkpoint import save_tensors
from facemill.training.models.backbone import Backbone
from facemill.training.models.load import ARCHITECTURE_KEY
from facemill.training.models.onnx_net import OnnxNet
from facemill.training.recipes.base import TrainingRecipe
from facemill.training.runs import ONNX_FILE, WEIGHTS_FILE, RunRecord
from facemill.training.validation import Scores


def export(recipe: TrainingRecipe, record: RunRecord, scores: Scores, example: Tensor, folder: Path) -> None:
    """Write both files. The ONNX file must give the trained model's vectors for the `example` pictures."""
    backbone = recipe.cpu().backbone
    origin = {RECIPE_KEY: record.recipe, "facemill.snapshot_sha256": record.snapshot_sha256}
    described = {ARCHITECTURE_KEY: json.dumps(backbone.architecture), "facemill.classes": json.dumps(recipe.classes)}
    save_tensors(folder / WEIGHTS_FILE, recipe.state_dict(), origin | described)

    measured = {THRESHOLD_KEY: f"{recipe.threshold(scores):.4f}", EER_KEY: f"{scores.eer.value:.4f}"}
    if recipe.keeps_sface:
        measured[CLEAR_NORM_KEY] = str(SFACE_CLEAR_NORM)
    else:  # only its own validation speaks for it
        measured[PEOPLE_KEY] = str(len(np.unique(scores.people)) if scores.split == "validation" else 0)
    model = to_onnx(backbone)
    helper.set_model_props(model, origin | measured)
    data = model.SerializeToString()
    exported = open_session(data, "cpu").run(None, {model.graph.input[0].name: example.contiguous().numpy()})[0]
    with torch.no_grad():
        expected = backbone(example).numpy()
    if not np.linalg.norm(exported.reshape(expected.shape) - expected) <= 1e-3 * np.linalg.norm(expected):
        raise FacemillError(f"The ONNX export does not match the trained model, which is safe in {WEIGHTS_FILE}.")
    LocalStore(folder).write(ONNX_FILE, data)


def to_onnx(backbone: Backbone) -> onnx.ModelProto:
    if isinstance(backbone, OnnxNet):
        return backbone.to_onnx()
    backbone.to(memory_format=torch.contiguous_format)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # the exporter warns of its own internals
        program = torch.onnx.export(
            backbone,
            (torch.zeros(2, 3, backbone.size_px, backbone.size_px),),
            input_names=["image"],
            output_names=["embedding"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model
