"""An S3 server on 127.0.0.1: SeaweedFS if `weed` is on the path, else moto. Import both fixtures to use `bucket`."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import time
import uuid

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_DEFAULT_REGION": "us-east-1"}


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _seaweed(folder, ports):
    key, secret, _ = CREDENTIALS.values()
    user = {"name": "test", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    return [
        *("weed", "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 'users.json'}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-volume.max=1000", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]


def s3_client(endpoint):
    key, secret, region = CREDENTIALS.values()
    session = boto3.Session(key, secret, region_name=region)
    return session.client("s3", endpoint_url=endpoint, config=Config(retries={"total_max_attempts": 1}))


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("s3"), _free_ports(8)
    moto = [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={ports[0]}"]
    with (folder / "log").open("wb") as log:
        command = _seaweed(folder, ports) if shutil.which("weed") else moto
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
    try:
        endpoint, deadline = f"http://127.0.0.1:{ports[0]}", time.monotonic() + 300
        client = s3_client(endpoint)
        while True:
            with contextlib.suppress(BotoCoreError, ClientError):
                client.list_buckets()
                break
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.2)
        yield endpoint
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path):
    """The s3:// address of an empty bucket, with the AWS variables set for this process and its children."""
    own_files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "no-aws-file"))
    for name, value in (CREDENTIALS | own_files | {"AWS_ENDPOINT_URL_S3": s3_server}).items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    name = f"test-{uuid.uuid4().hex[:12]}"
    s3_client(s3_server).create_bucket(Bucket=name)
    return f"s3://{name}"
