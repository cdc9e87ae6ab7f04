"""A flow of jobs that cost next to nothing, and behave as their names say."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from flows.running import DEFAULTS, close_with, facemill_flow, running
from flows.settings import Settings
from pipelines.intake import Intake, id_of
from pipelines.jobs import Job
from pipelines.report import Report
from storage.dataset import Dataset
from storage.records import Provenance, Source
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

    def run(self, bench):
        if self.name.startswith("crash"):
            list(bench.workers.map(crash, [0]))
        if self.name.startswith("bad"):
            return bench.stage.finish(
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
        return stage_source(bench.dataset, self.job_id, origin=self.name, recipe="1")


@facemill_flow("named-jobs")
def named_jobs(dataset: str, names: list[str], settings: Settings = DEFAULTS) -> Report:
    with running(settings) as (executor, progress):
        intake = Intake(Dataset(dataset), settings.dataset, progress)
        jobs = [job for job in map(NamedJob, names) if intake.needs(job.sources()[0])]
        report = intake.run(jobs, executor, Provenance(operation="build"), "Building")
    return close_with(report)
