"""A small dataset with every kind of source, for the tests of export and review."""

import zlib
from dataclasses import replace
from datetime import date

import cv2
import numpy as np

from facemill.common.progress import Progress
from facemill.pipelines.faces.crops import TEMPLATE, decode_jpeg, encode_jpeg
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.samples import face_samples
from facemill.pipelines.faces.settings import CropSettings
from facemill.storage.dataset import Dataset
from facemill.storage.export.export import export
from facemill.storage.export.request import Request
from facemill.storage.records import Provenance, Source
from facemill.storage.shards import read_images
from facemill.storage.staging import Stage
from tests.support import commit_staged, stage_source

NAME = "Zelda Quux"


def stage_subject(dataset, number, spectra=("visible", "infrared"), **fields):
    """One person's capture: three poses in each spectrum, in two crops, with a 16 px variant of each visible one."""
    id_ = f"c{number:015x}"
    rng = np.random.default_rng(zlib.crc32(id_.encode()))
    pattern = cv2.resize(rng.uniform(30, 220, (7, 7, 3)), (112, 112), interpolation=cv2.INTER_CUBIC)
    face, samples = Face(np.array([22.0, 16, 90, 108]), TEMPLATE + 0.5, 0.9), []
    for shot, pose in enumerate(("frontal", "left", "right")):
        for spectrum in spectra:
            image = (pattern + rng.normal(0, 4, pattern.shape)).clip(0, 255).astype(np.uint8)
            for sample in face_samples(ArrayPicture(image), face, CropSettings(kinds=("aligned", "wide"), box_px=64)):
                sample.source_id, sample.identity_id, sample.tracklet_id = id_, f"{id_}-p", f"{id_}-{spectrum}{shot}"
                sample.key, sample.pose, sample.spectrum = f"{sample.tracklet_id}-{sample.crop}", pose, spectrum
                samples.append(sample)
                if (spectrum, sample.crop) == ("visible", "aligned"):
                    small = encode_jpeg(cv2.resize(decode_jpeg(sample.image), (16, 16)), 95)
                    changed = {"variant": "low-res-16", "parent_key": sample.key, "width": 16, "height": 16}
                    samples.append(replace(sample, image=small, key=f"{sample.key}-16", **changed))
    facts = {
        "origin": f"/captures/{NAME} {number}",
        "person": f"{NAME} {number}",
        "consent_reference": f"form of {NAME}",
        "consent_scope": "research",
        "consent_expires": date(2999, 1, 1),
        "split": "test",
    }
    stage = Stage(dataset, id_, Provenance(operation="capture", settings={"crawl": {"names": [NAME]}}))
    return stage.finish([Source(source_id=id_, kind="capture", **facts | fields)], stage.keep(samples))


def mixed_dataset(location):
    """Videos: 24 samples in train and 12 in validation. Captures: 45 samples of three people in test."""
    dataset = Dataset(location)
    videos = [
        stage_source(
            dataset,
            f"{number:016x}",
            split="train" if number < 4 else "validation",
            origin=f"https://videos.example/watch?v={number}" if number else f"/home/me/{NAME}.mp4",
            title=f"{NAME} on <b>everything</b>",
            searched_name=NAME,
            author="=cmd|' /C calc'!A0" if number == 1 else "Zoë's channel",
            licence="CC BY 4.0",
        )
        for number in range(6)
    ]
    commit_staged(dataset, [*videos, *(stage_subject(dataset, number) for number in range(3))], shard_mb=0.15)
    return dataset


def run_export(dataset, out, format_="webdataset", **options):
    return export(dataset.snapshot(), out, Request(format_, **options), Progress())


def stored(dataset):
    """Each sample's row, with its picture as `image`, by key."""
    rows = dataset.snapshot().samples()
    images = read_images(dataset.store, rows)
    return {row["key"]: row | {"image": image} for row, image in zip(rows.to_pylist(), images, strict=True)}
