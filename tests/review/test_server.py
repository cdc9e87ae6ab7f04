import json
import re
import signal
import subprocess
from datetime import date

import httpx
import pytest

from facemill.storage.steward.decisions import pending
from tests.export.support import stored
from tests.review.support import amend_sources
from tests.support import FACEMILL, facemill

REJECT = {"action": "reject_source", "targets": [f"{0:016x}"]}


@pytest.fixture
def server(serve, dataset):
    return serve(dataset)


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server.listener.url, trust_env=False, timeout=60) as client:
        yield client


def test_nothing_is_given_or_done_without_the_token(server, client, dataset):
    root = server.listener.url.removesuffix(f"{server.listener.token}/")
    for prefix in ("", "wrong/", f"{server.listener.token[:-1]}/", "é/"):
        for path in ("", "state", "people?count=1", "static/app.js", "section/contents"):
            assert client.get(root + prefix + path).status_code == 403
        assert client.post(root + prefix + "decide", json=REJECT).status_code == 403
    assert pending(dataset) == []
    assert server.server_address[0] == "127.0.0.1"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(client, dataset, headers):
    assert client.get("state", headers=headers).status_code == 403
    assert client.post("decide", json=REJECT, headers=headers).status_code == 403
    assert pending(dataset) == []


def test_the_address_given_to_the_browser_works_once(server, client):
    address = server.listener.launch_url()
    assert server.listener.token not in address
    assert [client.get(address, follow_redirects=True).status_code for _ in range(2)] == [200, 403]


def test_faces_come_from_the_shard_and_are_never_stored(client, dataset):
    before = dataset.store.sizes("")
    (face, *_), samples = client.get("people?count=1").json()["items"][0]["faces"], stored(dataset)
    place = {name: face[name] for name in ("file", "offset", "size")}
    reply = client.get("face", params=place)
    assert (reply.content, reply.headers["Cache-Control"]) == (samples[face["key"]]["image"], "no-store")
    assert dataset.store.sizes("") == before
    dataset.store.delete([face["file"]])
    assert client.get("face", params=place).status_code == 404


def test_bad_requests_get_their_cause(client):
    for path, status, cause in (
        ("people?start=-1", 400, "start"),
        ("person?id=nobody", 400, "no person nobody"),
        ("person", 400, "id: Field required"),
        ("people?snapshot=99", 400, "no snapshot 99"),
        ("face?file=snapshots/000001.json&offset=0&size=9", 404, "not in the dataset"),
        ("static/missing.js", 404, "not in the dataset"),
        ("decide", 404, "not in the dataset"),
    ):
        reply = client.get(path)
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text
    assert client.post("decide", data=REJECT).status_code == 400
    assert "snapshot: Field required" in client.post("approve", json={}).text
    assert "two people" in client.post("decide", json={"action": "merge", "targets": ["a"]}).text


def test_the_command_prints_a_working_address_and_stops_cleanly(dataset):
    command = [*FACEMILL, "review", dataset.location]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())[0]
            assert "81 samples" in httpx.get(address, trust_env=False, timeout=60).text
            assert "cannot be used" in facemill("review", dataset.location, "--port", httpx.URL(address).port, expect=2)
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (0, "")
        finally:
            process.kill()


@pytest.mark.parametrize("ending", ["withdrawn", "expired"])
def test_a_face_is_no_longer_shown_once_its_consent_ends(client, dataset, ending, monkeypatch):
    subject, shown = f"c{0:015x}", {"snapshot": dataset.snapshot().number}
    face = client.get("person", params={"id": f"{subject}-p"}).json()["faces"][0]
    place = shown | {name: face[name] for name in ("file", "offset", "size")}
    assert client.get("face", params=place).status_code == 200
    if ending == "withdrawn":
        amend_sources(dataset, [subject], consent_withdrawn=True)
    else:
        for module in ("storage.consent", "review.reading"):
            monkeypatch.setattr(f"facemill.{module}.today", lambda: date(2999, 1, 2))
    assert [client.get(path, params=place).status_code for path in ("face", "sample", "frame")] == [404] * 3
    assert client.get("faces", params=shown | {"places": json.dumps([list(place.values())[1:]])}).status_code == 404
    assert subject not in client.get("people", params=shown | {"count": 99}).text
    assert client.get("person", params=shown | {"id": f"{subject}-p"}).status_code == 400
    listed = client.get("sources", params=shown | {"count": 1}).json()["items"][0]
    assert (listed["source_id"], listed["terms"]) == (subject, "expired")
