"""The daily round: erase what consent no longer covers, and whatever killed runs left of earlier erasures."""

from storage.dataset import Dataset
from storage.steward.erase import Receipt, Step, erase, sweep_again
from storage.steward.gc import abandoned
from storage.steward.plan import plan_retention


def enforce_retention(dataset: Dataset, who: str, step: Step = lambda _: None) -> list[Receipt]:
    done = erase(plan_retention(dataset), who, "consent has expired", step)
    sweep_again(dataset)
    dataset.store.delete(abandoned(dataset))
    return done
