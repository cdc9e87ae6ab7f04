"""The handlers that change something: decisions, marks, Apply and Approve. Each answers with the new state."""

import threading

from facemill.common.errors import UsageError
from facemill.common.plurals import counted
from facemill.pipelines.workers import allowed_cores
from facemill.review import requests
from facemill.review.reading import Reading, Response
from facemill.storage.dataset import Dataset
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.approvals import approval_of, sign
from facemill.storage.steward.checks import run_checks
from facemill.storage.steward.decisions import decide, pending, redo, undo


class Handlers(Reading):
    def __init__(self, dataset: Dataset, who: str) -> None:
        super().__init__(dataset, who)
        self._writing = threading.Lock()

    def decide(self, request: requests.DecideRequest) -> Response:
        with self._writing:
            snapshot = self.view(request.snapshot).snapshot
            made = decide(snapshot, request.action, request.targets, self.who, request.why, licence=request.licence)
        return self._state(request.snapshot, number=made.number)

    def reject_matching(self, request: requests.RejectMatchingRequest) -> Response:
        if not request.selection():
            raise UsageError("Select some samples first.")
        with self._writing:
            view = self.view(request.snapshot)
            keys, words = view.people.matching_keys(request, self.marks.digests())
            if len(keys) != request.samples:
                raise UsageError(f"The list has changed, and now has {counted(len(keys), 'samples')}. Reload the page.")
            made = decide(view.snapshot, "reject_sample", keys, self.who, request.why, where=words)
        return self._state(request.snapshot, number=made.number)

    def undo(self, request: requests.DecisionRequest) -> Response:
        with self._writing:
            undo(self.dataset, request.number, self.who)
        return self._state(request.snapshot)

    def redo(self, request: requests.DecisionRequest) -> Response:
        with self._writing:
            made = redo(self.dataset, request.number, self.who)
        return self._state(request.snapshot, number=made.number)

    def check(self, request: requests.CheckRequest) -> Response:
        view = self.view(request.snapshot)
        leaving = view.leaving(pending(self.dataset, view.snapshot))
        self._mark({digest for label in request.ids for digest in view.digests(label, leaving)}, request.checked)
        return Response.json(view.people.progress(self.marks.digests()))

    def dismiss(self, request: requests.DismissRequest) -> Response:
        self._mark({int(request.mark, 16)}, request.dismissed)
        return self._state(request.snapshot)

    def start_audit(self, request: requests.PageRequest) -> Response:
        with self._writing:
            self.audit.run(self.view(request.snapshot).snapshot)
        return self._state(request.snapshot)

    def apply(self, request: requests.ApplyRequest) -> Response:
        with self._writing:
            done = apply_decisions(self.dataset, self.who, request.numbers)
        lines = [f"Decisions applied: {len(done.applied):,}. The dataset is at snapshot {done.snapshot}."]
        lines += [f"Decision {number}: {note}" for number, note in done.notes.items()]
        return self._state(request.snapshot, message="\n".join(lines))

    def approve(self, request: requests.ApproveRequest) -> Response:
        from facemill.flows.announce import announce
        from facemill.pipelines.people.link import vectors_for_approval

        with self._writing:
            snapshot = self.dataset.snapshot(request.snapshot)
            checks = run_checks(snapshot, allowed_cores(), unstored=vectors_for_approval(snapshot))
            self.view(request.snapshot).refused = [check for check in checks if not check.passed]
            earlier, approval = approval_of(snapshot), sign(snapshot, checks, self.who, request.why)
        if earlier or approval.who != self.who:
            message = f"{approval.who} had already approved snapshot {snapshot.number}. That approval stands, "
            message += "and your name and note were not recorded."
        else:
            message = f"Snapshot {snapshot.number} is approved."
        return self._state(request.snapshot, message=f"{message} {announce(self.dataset)}")

    def _mark(self, digests: set[int], marked: bool) -> None:
        if marked:
            self.marks.add(digests, self.who)
        else:
            self.marks.remove(digests)
