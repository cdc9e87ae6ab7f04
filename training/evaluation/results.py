"""What a test says of one model, and its file in the model's run."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from facemill.storage.selection.selected import SelectionReport
from facemill.storage.store import LocalStore
from facemill.training.evaluation.bootstrap import Estimate
from facemill.training.evaluation.conditions import Condition
from facemill.training.evaluation.metrics import FALSE_ACCEPT_RATES, RANKS
from facemill.training.evaluation.protocols import Figures, Identification

RESULTS_FOLDER = "evaluations"


@dataclass(frozen=True)
class Result:
    model: str
    test: dict[str, Any]
    """Where the faces came from."""
    figures: Figures
    intervals: dict[str, Estimate]
    """Of `accuracy` and `eer`."""
    condition: Condition
    mirror: bool
    without_face: int
    overlap: list[str] | None
    """The test's people whom the model learned from. None where that is not known."""
    notes: list[str]
    pixel_accuracy: float | None = None
    """What comparing raw pixels scores on the same pairs."""
    selection: SelectionReport | None = None
    compared_with: str | None = None
    """The first of several models."""
    differences: dict[str, Estimate] = field(default_factory=dict)
    """This model's `accuracy` and `eer`, less that one's."""

    def as_json(self) -> dict[str, Any]:
        """`accuracy` is rank-1 for a gallery and probes. A rate that the test is too small to show is None."""
        fields = asdict(self)
        fields["selection"] = self.selection and self.selection.model_dump(mode="json")
        fields["intervals"] = {name: [each.low, each.high] for name, each in self.intervals.items()}
        fields["differences"] = {
            name: each._asdict() | {"within_noise": each.within_noise} for name, each in self.differences.items()
        }
        first = {"accuracy": self.figures.ranks[1]} if isinstance(self.figures, Identification) else {}
        figures = fields.pop("figures")
        for name, keys in (("rates", FALSE_ACCEPT_RATES), ("ranks", RANKS)):
            if name in figures:
                figures[name] = dict.fromkeys(keys) | figures[name]
        return {"model": fields.pop("model"), **first, **figures, **fields}

    def save(self, run: Path) -> Path:
        """The same test replaces its own file. A run holds no name, so notes are left out and overlap is a count."""
        content = self.as_json() | {"overlap": self.overlap if self.overlap is None else len(self.overlap)}
        del content["notes"]
        asked = [Path(self.model).name, *(content[key] for key in ("test", "condition", "mirror", "selection"))]
        name = f"{RESULTS_FOLDER}/{hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:12]}.json"
        LocalStore(run).write(name, json.dumps(content, indent=2).encode())
        return run / name
