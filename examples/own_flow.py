"""Call facemill from a Prefect flow of your own: import photos, add dark variants, and export the result.

python own_flow.py PHOTOS DATASET OUT
"""

import sys

from prefect import flow, task

import facemill


@task
def add_photos(photos: str, dataset: str) -> None:
    report = facemill.import_photos(photos, dataset, licence="own photos")
    if report.failures:
        raise RuntimeError(f"{report.failures[0].origin}: {report.failures[0].reason}")


@flow(log_prints=True)
def photos_to_parquet(photos: str, dataset: str, out: str) -> None:
    add_photos(photos, dataset)
    print(facemill.augment(dataset, low_light=True).headline())
    exported = facemill.export(dataset, out, format="parquet")
    print(f"Exported samples by split: {exported.samples}")


photos_to_parquet(*sys.argv[1:])
