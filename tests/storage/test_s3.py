"""What a bucket keeps out of sight, and connections that are cut."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from facemill.common.errors import FacemillError
from facemill.storage import s3
from facemill.storage.store import open_store
from tests.s3 import bucket, s3_client, s3_server  # noqa: F401

pytestmark = pytest.mark.xdist_group("s3")


@pytest.fixture
def versioned(bucket, s3_server):  # noqa: F811
    """A store on a versioned bucket, a client of its own, and the bucket's name."""
    client, name = s3_client(s3_server), bucket.removeprefix("s3://")
    client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    return open_store(f"{bucket}/faces"), client, name


def contents(client, name):
    versions = client.list_object_versions(Bucket=name).get("Versions", [])
    return sorted(
        client.get_object(Bucket=name, Key=v["Key"], VersionId=v["VersionId"])["Body"].read() for v in versions
    )


def test_an_overwritten_record_leaves_no_earlier_version(versioned):
    store, client, name = versioned
    for text in (b"other 1", b"other 2"):
        client.put_object(Bucket=name, Key="faces/decisions/1.json.bak", Body=text)
    assert store.create("decisions/1.json", b"Ann Lee")
    store.write("decisions/1.json", b"redacted")
    assert contents(client, name) == [b"other 1", b"other 2", b"redacted"]


def test_a_purge_removes_the_old_versions_and_unfinished_uploads_that_match(versioned):
    store, client, name = versioned
    for path in ("a/ours", "a/ours-deleted", "a/theirs", "ab/ours"):
        for age in ("old", "new"):
            client.put_object(Bucket=name, Key=f"faces/{path}", Body=f"{path} {age}".encode())
        upload = client.create_multipart_upload(Bucket=name, Key=f"faces/{path}")["UploadId"]
        client.upload_part(Bucket=name, Key=f"faces/{path}", UploadId=upload, PartNumber=1, Body=b"pixels")
    client.delete_object(Bucket=name, Key="faces/a/ours-deleted")
    store.purge("a", lambda path: "ours" in path)
    assert contents(client, name) == [b"a/ours new", b"a/theirs new", b"a/theirs old", b"ab/ours new", b"ab/ours old"]
    uploads = client.list_multipart_uploads(Bucket=name)["Uploads"]
    assert sorted(upload["Key"] for upload in uploads) == ["faces/a/theirs", "faces/ab/ours"]
    assert list(store.sizes("a")) == ["a/ours", "a/theirs"]


def test_a_connection_cut_within_the_body_is_tried_again(bucket, monkeypatch):  # noqa: F811
    cuts = []

    class Cutting(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "6")
            self.end_headers()
            self.wfile.write(cuts.pop() if cuts else b"pixels")

    monkeypatch.setattr(s3, "_READ_PAUSES_S", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Cutting) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.server_port}")
        store = open_store(bucket)
        for read in (store.read, lambda path: store.read_range(path, 0, 6)):
            cuts += [b"pix", b""]
            assert read("a.tar") == b"pixels"
        cuts += [b"pix"] * 3
        with pytest.raises(FacemillError, match=r"a\.tar: the connection was cut"):
            store.read("a.tar")
        server.shutdown()
