"""Fetching models, from a stand-in for the Hugging Face Hub on loopback."""

import bz2
import dataclasses
import hashlib
import select
import socket
import socketserver
import threading

import pytest
from huggingface_hub import close_session, constants

from facemill.common.errors import UsageError
from facemill.pipelines import registry
from tests.crawl.site import serving

WEIGHTS = b"weights" * 100
YUNET = "/opencv/face_detection_yunet/resolve/main/face_detection_yunet_2023mar.onnx"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serving() as site:
        # huggingface_hub turns HF_ENDPOINT and HF_HUB_OFFLINE into these when it is imported.
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", site.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
        monkeypatch.setenv("FACEMILL_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("FACEMILL_OFFLINE")
        for name in ("all_proxy", "http_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        for name, model in registry.MODELS.items():
            source = f"{site.url}/dlib.bz2" if name == "dlib68" else model.source
            changed = dataclasses.replace(model, source=source, sha256=hashlib.sha256(WEIGHTS).hexdigest())
            monkeypatch.setitem(registry.MODELS, name, changed)
        site.files |= {YUNET: WEIGHTS, "/dlib.bz2": bz2.compress(WEIGHTS)}
        close_session()
        yield site
        close_session()


def test_a_download_is_retried_checked_and_cached(hub):
    hub.files[YUNET] = b"other"
    with pytest.raises(registry.ModelUnavailableError, match="SHA-256"):
        registry.locate("yunet")
    hub.files[YUNET], hub.faults[YUNET] = WEIGHTS, [503, "cut", (429, "1")]
    path = registry.locate("yunet")
    hub.log.clear()
    assert registry.locate("yunet").read_bytes() == WEIGHTS and hub.log == []
    path.write_bytes(b"rotted")
    assert "not the published model" in registry.fetch_models(())[0].error


def test_fetching_ahead_says_where_each_model_is(hub, tmp_path, monkeypatch):
    (own := tmp_path / registry.MODELS["scrfd"].file).write_bytes(WEIGHTS)
    monkeypatch.setenv("FACEMILL_MODELS", str(tmp_path))
    yunet, sface, scrfd, dlib68 = registry.fetch_models()
    assert (yunet.path.parent, sface.path, scrfd.path, dlib68.path) == (tmp_path / "cache", None, own, None)
    assert "404" in sface.error and yunet.error == scrfd.error == dlib68.error == ""
    assert registry.fetch_models(["dlib68"])[3].path.read_bytes() == WEIGHTS
    with pytest.raises(UsageError, match="yunet, sface"):
        registry.fetch_models(["yunnet"])


def test_offline_mode_makes_no_request(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(registry.ModelUnavailableError, match="HF_HUB_OFFLINE"):
        registry.locate("yunet")
    assert hub.log == []


def test_a_socks_proxy_is_used_and_an_unusable_one_is_named(hub, monkeypatch):
    class Socks5(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            client.recv(99)
            client.sendall(b"\5\0")
            ports.append(int.from_bytes(client.recv(99)[-2:]))
            client.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(hub.server_address) as server:
                while data := (ready := select.select([client, server], [], [])[0][0]).recv(9999):
                    (server if ready is client else client).sendall(data)

    ports = []
    with socketserver.TCPServer(("127.0.0.1", 0), Socks5) as proxy:
        monkeypatch.setenv("all_proxy", f"socks4://127.0.0.1:{proxy.server_address[1]}")
        with pytest.raises(registry.ModelUnavailableError, match="proxy"):
            registry.locate("yunet")
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        assert registry.locate("yunet").read_bytes() == WEIGHTS
    assert ports == [hub.server_port]
