"""Telling Prefect of approvals."""

from facemill.flows import events
from facemill.storage.dataset import Dataset
from facemill.storage.steward.approvals import APPROVED_EVENT, mark_announced, unannounced


def announce(dataset: Dataset) -> str:
    """Send the event of each approval that no server has taken yet. Returns a sentence for the user.

    The mark of a sent event is kept in the dataset, so a server on another machine also learns of a missed one.
    """
    waiting = unannounced(dataset)
    for approval in waiting:
        payload = {
            "dataset": dataset.location,
            "snapshot": approval.snapshot,
            "sha256": approval.sha256,
            "approver": approval.who,
        }
        if not events.announce(APPROVED_EVENT, f"facemill.snapshot.{approval.sha256}", payload):
            return "No Prefect server answers. The approval is kept, and is announced once `facemill serve` runs."
        mark_announced(dataset, approval)
    return "Prefect has been told of the approval." if waiting else "No approval is waiting to be announced."
