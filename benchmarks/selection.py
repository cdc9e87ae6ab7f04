"""The time that each part of a selection takes, and all together."""

import argparse
import time
from pathlib import Path

from benchmarks.generated import generate
from facemill.storage.consent import Permission
from facemill.storage.selection.select import select
from facemill.storage.selection.settings import SelectionSettings

ALL = SelectionSettings(
    main_subject=True, where="abs(yaw_deg) < 30", distinct=True, min_per_person=5, max_per_person=20
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="generated, if it is missing")
    parser.add_argument("--samples", type=int, default=1_000_000)
    arguments = parser.parse_args()
    snapshot = generate(arguments.dataset, arguments.samples).snapshot()
    print("| selection | samples left | CPU seconds | seconds |\n|---|--:|--:|--:|")
    # The first also pays for importing DuckDB, as a command does.
    for selection in (
        ALL,
        *(SelectionSettings.model_validate(dict([part])) for part in ALL),
        SelectionSettings(max_per_person=200),
    ):
        cpu_s, wall_s = time.process_time(), time.perf_counter()
        left = select(snapshot, selection, Permission(snapshot.dataset)).report.samples
        print(f"| `{selection}` | {left:,} | {time.process_time() - cpu_s:.2f} | {time.perf_counter() - wall_s:.2f} |")


if __name__ == "__main__":
    main()
