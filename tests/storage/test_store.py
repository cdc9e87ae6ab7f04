"""What every store promises, and what is particular to S3."""

import multiprocessing
import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from facemill.common.errors import FacemillError, UsageError
from facemill.storage import s3
from facemill.storage.dataset import Dataset
from facemill.storage.shards import read_images
from facemill.storage.store import open_store
from facemill.storage.verify import verify
from tests.s3 import bucket, s3_client, s3_server  # noqa: F401
from tests.support import facemill, make_dataset

pytestmark = pytest.mark.xdist_group("s3")


@pytest.fixture(params=["folder", "bucket"])
def store(request, tmp_path):
    root = request.getfixturevalue("bucket") if request.param == "bucket" else tmp_path
    return open_store(f"{root}/Dr. A 2.0+ü")


@pytest.fixture
def remote(request):
    return open_store(f"{request.getfixturevalue('bucket')}/faces")


@pytest.fixture
def sent(remote):
    """Each request to the bucket from now on. A test may also change them, with `sent.before`."""

    class Requests(list):
        def before(self, operation, handler):
            events.register(f"before-parameter-build.s3.{operation}", handler)

    requests = Requests()
    with remote._client("") as client:
        events = client.meta.events
    requests.before("*", lambda params, **_: requests.append(params))
    yield requests
    s3._connect.cache_clear()


def test_files_are_written_listed_and_deleted(store, tmp_path):
    (tmp_path / "in").write_bytes(b"abc")
    store.upload("a/deep/2", tmp_path / "in")
    store.write("a/1", b"")
    store.write("ab/1", b"x")
    store.download("a/deep/2", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == store.read("a/deep/2") == b"abc"
    assert list(store.sizes("a").items()) == [("a/1", 0), ("a/deep/2", 3)]
    assert (store.read_range("a/deep/2", 1, 9), store.read_range("a/deep/2", 3, 1)) == (b"bc", b"")
    with store.open("a/1") as empty:
        assert empty.read() == b""
    store.delete(["a/1", "a/deep/2", "never/there"])
    assert store.sizes("") == {"ab/1": 1}


def test_a_missing_file_is_not_found(store, tmp_path):
    for use in (
        store.read,
        store.open,
        lambda p: store.read_range(p, 0, 1),
        lambda p: store.download(p, tmp_path / "x"),
    ):
        with pytest.raises(FileNotFoundError, match="gone"):
            use("gone")


def test_one_of_many_creators_wins(store):
    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(lambda n: store.create("snapshots/1.json", bytes([n])), range(6)))
    assert won.count(True) == 1
    assert store.read("snapshots/1.json") == bytes([won.index(True)])
    assert list(store.sizes("")) == ["snapshots/1.json"]


@pytest.mark.parametrize("name", ["a.tar", "a.parquet"])
def test_any_sequence_of_seeks_and_reads_gives_the_file_s_bytes(store, name):
    rng = random.Random(1)
    store.write(name, data := rng.randbytes(900_000))
    with store.open(name) as file:
        for _ in range(80):
            start = file.seek(rng.choice([file.tell(), file.tell() + 700, rng.randrange(len(data) + 9)]))
            size = rng.choice([0, 1, 5000, 200_000])
            assert file.read(size) == data[start : start + size]
        file.seek(-10, os.SEEK_END)
        assert file.read() == data[-10:]


def test_reading_in_order_takes_few_requests_and_scattered_reads_take_no_extra_bytes(remote, sent):
    remote.write("a.tar", bytes(4_000_000))
    with remote.open("a.tar") as file:
        sent.clear()
        for offset in (3_000_000, 0, 1_000_000):
            file.seek(offset)
            file.read(1000)
        assert [request["Range"] for request in sent] == [
            "bytes=3000000-3000999",
            "bytes=0-999",
            "bytes=1000000-1000999",
        ]
        sent.clear()
        for offset in range(0, 4_000_000, 8000):
            file.seek(offset)
            file.read(5000)
        assert len(sent) < 10


def test_a_dataset_in_a_bucket_equals_one_in_a_folder(remote, tmp_path):
    there, here = make_dataset(remote.url()).head(), make_dataset(tmp_path / "faces").head()
    assert there.samples().drop_columns("file").equals(here.samples().drop_columns("file"))
    assert list(read_images(remote, there.samples())) == list(read_images(here.dataset.store, here.samples()))
    assert verify(there, 2) == []
    assert pickle.loads(pickle.dumps(there.dataset)).head().sha256 == there.sha256
    assert "18 samples" in facemill("verify", remote.url())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_readers_do_not_share_the_parent_s_connection(remote):
    for number in range(3):
        remote.write(str(number), bytes([number]) * 50_000)

    def read(number):
        assert all(remote.read(str(number)) == bytes([number]) * 50_000 for _ in range(20))

    children = [multiprocessing.get_context("fork").Process(target=read, args=[number]) for number in (1, 2)]
    for child in children:
        child.start()
    read(0)
    for child in children:
        child.join(120)
        assert child.exitcode == 0


def test_deleting_from_a_versioned_bucket_leaves_no_version(remote, request):
    client, name = s3_client(request.getfixturevalue("s3_server")), remote.url().split("/")[2]
    client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    for path in ("face", "face", "face2"):
        remote.write(path, b"pixels")
    remote.delete(["face"])
    assert [version["Key"] for version in client.list_object_versions(Bucket=name)["Versions"]] == ["faces/face2"]


def test_a_server_that_ignores_the_condition_is_refused_before_any_commit(remote, sent):
    sent.before("PutObject", lambda params, **_: params.pop("IfNoneMatch", None))
    with pytest.raises(FacemillError, match="ignores If-None-Match"):
        remote.create("snapshots/1.json", b"{}")
    assert remote.sizes("") == {}


def test_faults_of_the_bucket_name_their_cause(remote, monkeypatch):
    with pytest.raises(FacemillError, match=r"s3://absent/faces.*NoSuchBucket"):
        Dataset("s3://absent/faces").head()
    with monkeypatch.context() as patch, pytest.raises(FacemillError, match="needs credentials"):
        patch.delenv("AWS_ACCESS_KEY_ID")
        remote.read("a")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "127.0.0.1")
    with pytest.raises(FacemillError, match="AWS_ENDPOINT_URL looks like"):
        remote.read("a")


@pytest.mark.parametrize("typed", ["s3://b/a/c/", "S3://b//a/c", " s3://b/a/c", Path("s3://b/a/c")])
def test_an_address_as_typed(typed):
    assert open_store(typed).url() == "s3://b/a/c"


@pytest.mark.parametrize("typed", ["", "s3://", "s3://my bucket/a", "gs://b/a", "https://example.org/a"])
def test_other_addresses_are_refused_not_made_into_folders(typed):
    with pytest.raises(UsageError, match="s3://bucket/prefix"):
        open_store(typed)
