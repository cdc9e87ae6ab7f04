"""The daily round: erase what consent no longer covers, and whatever killed runs left of earlier erasures."""

from facemill.common.progress import UNWATCHED, Progress
from facemill.storage.dataset import Dataset
from facemill.storage.steward.erase import Receipt, erase, purge_again
from facemill.storage.steward.gc import abandoned
from facemill.storage.steward.plan import plan_retention


def enforce_retention(dataset: Dataset, who: str, progress: Progress = UNWATCHED) -> list[Receipt]:
    done = erase(plan_retention(dataset), who, "consent has ended", progress)
    purge_again(dataset)
    dataset.store.delete(abandoned(dataset))
    return done
