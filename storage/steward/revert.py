"""Making a new snapshot equal to an earlier one, but for erasures and consent, which only ever go forward."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import FacemillError
from facemill.storage.commit import Draft, commit
from facemill.storage.consent import CONSENT_COLUMNS, without_consent
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.decided import having
from facemill.storage.funnel import Funnel
from facemill.storage.records import Corrections
from facemill.storage.steward.decisions import Decision, append, states
from facemill.storage.steward.erase import receipts
from facemill.storage.steward.erased import unfinished
from facemill.storage.steward.journal import signature
from facemill.storage.steward.uses import uses

_INSTEAD = "`facemill log` shows which snapshots are whole, and `facemill restore` takes back single decisions."
_EMPTIED = {
    "outcome": "reverted",
    "retry": True,
    "recipe": "",
    "settings": "",
    "samples": 0,
    "identities": [],
    "main_subject": "",
    "funnel": Funnel(),
}


@dataclass(frozen=True)
class RevertPlan:
    head: Snapshot
    earlier: Snapshot
    samples: int
    """Of the snapshot that it would make."""
    sources: list[str]
    """Those that were added since, and would lose their samples."""
    decisions: list[int]
    """Those that were applied since, and would be taken back."""
    notes: list[str]

    @property
    def is_done(self) -> bool:
        return self.head.number == self.earlier.number or self.head.manifest.operation == _operation(self.earlier)


def plan_revert(dataset: Dataset, number: int) -> RevertPlan:
    head, earlier = dataset.snapshot(), dataset.recorded(number)
    _require_whole(earlier)
    before, now = earlier.manifest.corrections, head.manifest.corrections
    applied = [status.decision.number for status in states(dataset) if status.state in ("applied", "partly applied")]
    lapsed, notes = len(_lapsed(head, earlier)), []
    if lapsed:
        notes.append(f"Samples that stay out, as their consent has ended: {lapsed:,}.")
    if runs := [use.where for use in uses(dataset) if use.kind == "training" and use.snapshot > number]:
        notes.append(
            f"Training runs on later snapshots: {len(runs):,}, such as {runs[0]}. People whom they trained on may be "
            "held out again; `facemill resplit` moves those back to train."
        )
    added = _added(head, earlier)
    return RevertPlan(
        head,
        earlier,
        earlier.manifest.samples - lapsed,
        added["source_id"].filter(pc.greater(added["samples"], 0)).to_pylist(),
        [n for n in applied if now.reflects(n) and (not before.reflects(n) or n in before.taken_back)],
        notes,
    )


def revert(plan: RevertPlan, who: str, why: str = "") -> Snapshot:
    """Refused if anyone has committed since the plan was made, as that work would go unseen."""
    head, earlier, dataset = plan.head, plan.earlier, plan.head.dataset
    entry = Decision(action="revert", targets=[str(earlier.number)], who=signature(who), why=why, snapshot=head.number)

    def change(draft: Draft) -> None:
        if draft.base.number != head.number:
            raise FacemillError(
                f"{dataset.location} has changed since the preview, so nothing was reverted. Run again."
            )
        _require_whole(earlier)
        base = draft.base
        draft.reset(earlier.manifest)
        if lapsed := _lapsed(head, earlier):
            keys = lapsed["key"]
            draft.rewrite(set(lapsed["source_id"].to_pylist()), lambda r: r.filter(pc.invert(having(r, "key", keys))))
        _keep_consent(draft, base)
        # The rows of later sources stay, so that an erasure still reaches their faces in the snapshots between.
        draft.put_sources(
            source
            if source.outcome in ("erased", "failed") or (not source.recipe and not source.samples)
            else source.model_copy(update=_EMPTIED | {"reason": f"it was added after snapshot {earlier.number}"})
            for source in base.sources(_added(head, earlier)["source_id"].to_pylist()).values()
        )
        draft.correct(_corrections(plan))

    if plan.is_done:
        return head
    made = commit(dataset, _operation(earlier), change, always=True)
    append(dataset, entry)
    return made


def _require_whole(earlier: Snapshot) -> None:
    dataset, start = earlier.dataset, f"{earlier.dataset.location} cannot be reverted to snapshot {earlier.number}"
    if orders := unfinished(dataset):
        raise FacemillError(f"{start} while erasure {orders[0].erasure_id} is unfinished. `facemill gc` finishes it.")
    if earlier.removed_files():
        cause = "`facemill gc` has freed some of its files"
        if later := [receipt.erasure_id for receipt in receipts(dataset) if receipt.snapshot > earlier.number]:
            cause = (
                f"erasure {later[0]} or `facemill gc` has removed some of its files, and nothing erased ever returns"
            )
        raise FacemillError(f"{start}: {cause}. {_INSTEAD}")


def _added(head: Snapshot, earlier: Snapshot) -> pa.Table:
    ledger = head.ledger(["source_id", "samples"])
    return ledger.filter(pc.invert(having(ledger, "source_id", earlier.ledger(["source_id"])["source_id"])))


def _lapsed(head: Snapshot, earlier: Snapshot) -> pa.Table:
    """The samples that would come back without consent."""
    ids = without_consent(head)
    rows = earlier.samples_of(ids)
    return rows.filter(pc.invert(having(rows, "key", head.samples_of(ids)["key"])))


def _keep_consent(draft: Draft, head: Snapshot) -> None:
    now, before = (snapshot.ledger(["source_id", *CONSENT_COLUMNS]) for snapshot in (head, draft.snapshot))
    stated = pc.or_(pc.not_equal(now["consent_reference"], ""), now["consent_withdrawn"])
    stated = pc.or_(stated, pc.is_valid(now["consent_expires"]))
    rows = now.filter(pc.and_(stated, having(now, "source_id", before["source_id"]))).to_pylist()
    draft.set_fields({row.pop("source_id"): row for row in rows})
    if scope := head.manifest.settings.get("capture", {}).get("required_scope"):
        draft.record({"capture": {"required_scope": scope}}, {})


def _corrections(plan: RevertPlan) -> Corrections:
    """What was stated then, and the present state of the log."""
    before, now = plan.earlier.manifest.corrections, plan.head.manifest.corrections
    taken_back = {number: text for number, text in now.taken_back.items() if not before.reflects(number)}
    taken_back |= dict.fromkeys(plan.decisions, f"The dataset was reverted to snapshot {plan.earlier.number}.")
    log = now.model_dump(include={"applied", "waiting"}) | {"shortfalls": now.shortfalls}
    return before.model_copy(update=log | {"taken_back": taken_back | before.taken_back})


def _operation(earlier: Snapshot) -> str:
    return f"revert to {earlier.number}"
