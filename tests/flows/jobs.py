"""A flow of jobs that cost next to nothing, and behave as their names say."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from facemill.flows.running import close_with, facemill_flow, running
from facemill.pipelines.files import id_of
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import Job
from facemill.pipelines.report import Report
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from facemill.storage.records import Provenance, Source
from tests.support import stage_source


def crash(_):
    os._exit(1)


@dataclass(frozen=True)
class NamedJob(Job):
    name: str

    @property
    def job_id(self):
        return id_of(self.name)

    @property
    def label(self):
        return self.name

    def sources(self):
        return [Source(source_id=self.job_id, kind="video", origin=self.name, recipe="1")]

    def run(self, context):
        if self.name.startswith("crash"):
            list(context.workers.map(crash, [0]))
        if self.name.startswith("bad"):
            return context.stage.finish(
                [self.sources()[0].model_copy(update={"outcome": "failed", "reason": "no video"})]
            )
        if self.name.startswith("bug"):
            raise ZeroDivisionError
        if self.name.startswith("full"):
            raise OSError(28, "No space left on device")
        if self.name.endswith(".gate"):  # says that it has started, and waits to be let through
            Path(f"{self.name}.{os.getpid()}").touch()
            while not Path(self.name).exists():
                time.sleep(0.1)
        return stage_source(context.dataset, self.job_id, origin=self.name, recipe="1")


@facemill_flow("named-jobs")
def named_jobs(dataset: str, names: list[str], settings: Settings | None = None) -> Report:
    with running(settings) as run, run["runner"](run["workers"], []) as executor:
        intake = Intake(Dataset(dataset), run["settings"].dataset, run["progress"])
        jobs = [job for job in map(NamedJob, names) if intake.needs(job.sources()[0])]
        report = intake.run(jobs, executor, Provenance(operation="build"), "Building")
    return close_with(report)
