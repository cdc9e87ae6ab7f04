import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from facemill.common.errors import DamagedError, UsageError
from facemill.training.torch_dataset import FaceDataset
from tests.s3 import bucket, s3_server  # noqa: F401
from tests.support import contents, make_dataset


def check_a_stock_loader(location, start_method, workers):
    dataset = make_dataset(location, shard_mb=0.05)
    stored, faces = contents(dataset), FaceDataset(dataset.snapshot(), dataset.snapshot().samples(), label="key")
    faces[0]  # whatever the parent has opened must not trouble the workers
    seen = []
    for images, labels in DataLoader(faces, 4, True, num_workers=workers, multiprocessing_context=start_method):
        for image, label in zip(images, labels.tolist(), strict=True):
            seen.append(key := faces.classes[label])
            expected = np.asarray(Image.open(io.BytesIO(stored[key][1])))
            assert np.abs(image.permute(1, 2, 0).numpy() * 255 - expected).mean() < 0.5
    assert sorted(seen) == sorted(stored) == faces.keys.to_pylist()


def test_forked_workers_read_a_folder(tmp_path):
    check_a_stock_loader(tmp_path, "fork", 2)


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize(("start_method", "workers"), [("fork", 2), ("spawn", 1)])
def test_workers_read_a_bucket(bucket, start_method, workers):  # noqa: F811
    check_a_stock_loader(bucket, start_method, workers)


def test_labels_are_classes_or_numbers_and_a_transform_gets_a_pil_image(dataset):
    snapshot = dataset.snapshot()
    rows = snapshot.samples()
    people = FaceDataset(snapshot, rows, size_px=32)
    assert len(people.classes) == 10 and people[-1][1] == 9
    assert (people[0][0].shape, people[0][0].dtype) == ((3, 32, 32), torch.float32)
    assert FaceDataset(snapshot, rows, label="confidence", transform=lambda image: image.size)[0] == ((112, 112), 0.9)
    assert FaceDataset(snapshot, rows, label="details.camera").targets[:6].tolist() == [0, 0, 0, 1, 1, 1]
    assert len(FaceDataset(snapshot, rows.slice(0, 0))) == 0
    for label, cause in (("age", "not a label"), ("box_xyxy", "single numbers"), ("details.age", "60 of these")):
        with pytest.raises(UsageError, match=cause):
            FaceDataset(snapshot, rows, label=label)


def test_a_removed_shard_is_explained(tmp_path):
    snapshot = make_dataset(tmp_path).snapshot()
    faces = FaceDataset(snapshot, snapshot.samples())
    snapshot.dataset.store.delete([shard.tar.path for shard in snapshot.manifest.shards])
    with pytest.raises(DamagedError, match="erasure"):
        faces[0]
