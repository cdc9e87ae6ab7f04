"""Whether a run's model is better than the one that it started from."""

from collections.abc import Mapping

from facemill.training.runs import Improvement
from facemill.training.validation import Scores


def improvement(start: str, before: Mapping[str, Scores], after: Mapping[str, Scores]) -> Improvement:
    """By the equal error rate on each kind of pairs. A loss on ordinary pairs counts only if it is beyond noise."""
    changes = {kind: after[kind].eer.minus(before[kind].eer) for kind in after}
    own, *others = changes

    def figures(kind: str) -> str:
        return f"from {before[kind].eer.value:.1%} to {after[kind].eer.value:.1%} on {kind}"

    change, lost = changes[own], [kind for kind in others if changes[kind].value > 0 and not changes[kind].within_noise]
    word = "worse than" if change.value > 0 else "better than" if change.value < 0 else "no better than"
    verdict = f"It is {word} {start}, which it started from: the equal error rate went {figures(own)}"
    verdict += " of its own training samples" if after[own].split == "training" else ""
    verdict += ", which is within noise." if change.value and change.within_noise else "."
    verdict += "".join(f" It got worse elsewhere: {figures(kind)}." for kind in lost)
    return Improvement(
        header=["model", *(f"EER on {kind}, %" for kind in changes)],
        rows=[
            [f"{start}, at the start", *(scores.eer.estimate().text(form=".2f") for scores in before.values())],
            ["this run", *(scores.eer.estimate().text(form=".2f") for scores in after.values())],
            ["change", *(each.change(fewer_is_better=True) for each in changes.values())],
        ],
        verdict=verdict,
        worse=change.value > 0 or bool(lost),
    )
