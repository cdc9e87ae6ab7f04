"""What `facemill train` records in an ONNX file, and whether that shows the model fit to link people."""

import json
import math
from pathlib import Path

from facemill.common.errors import UsageError
from facemill.pipelines.faces.embedder import OnnxEmbedder, load_embedder

RECIPE_KEY, EER_KEY, PEOPLE_KEY = "facemill.recipe", "facemill.validation_eer", "facemill.validation_people"
_WORST_EER = 0.05
"""Ten times SFace's on LFW. A model that errs more than this gives most people several labels."""
_FEWEST_PEOPLE = 10
"""A few people, each in one setting, are told apart by their backgrounds."""


def refuse_if_poor(path: Path) -> None:
    """Other makers' models record nothing, and are taken on trust."""
    embedder = load_embedder(str(path), "cpu")
    if not isinstance(embedder, OnnxEmbedder) or RECIPE_KEY not in (recorded := embedder.metadata):
        return
    # The files of facemill 0.1 leave the figure to their run's record.
    if (eer := float(recorded.get(EER_KEY) or _eer_of_run(path.with_name("run.json")))) == math.inf:
        fault = "it has no recorded validation"
    elif eer > _WORST_EER:
        fault = f"its equal error rate is {eer:.1%}, and linking needs at most {_WORST_EER:.0%}"
    elif (people := int(recorded.get(PEOPLE_KEY, _FEWEST_PEOPLE))) < _FEWEST_PEOPLE:
        fault = f"it was validated on {people} held-out people, and it takes {_FEWEST_PEOPLE} to tell"
    else:
        return
    raise UsageError(
        f"The embedder {path} is not known to be good enough to link people: {fault}. Use sface, or insist with "
        "--set models.allow_poor_embedder=true."
    )


def _eer_of_run(record: Path) -> float:
    metrics = json.loads(record.read_bytes())["metrics"] if record.is_file() else {}
    return float(metrics.get("validation_eer", math.inf))
