import uuid

from prefect.settings import PREFECT_API_URL, temporary_settings

from facemill.flows.events import announce, deliver
from tests.flows.support import free_port, wait_until


def test_an_event_that_no_server_takes_is_delivered_later_and_once(client):
    name = f"facemill.test.{uuid.uuid4().hex}"
    with temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{free_port()}/api"}):
        assert not announce(name, "facemill.test", {"snapshot": 3})
    assert deliver()
    assert deliver()

    def recorded():
        return client.request("POST", "/events/filter", json={"filter": {"event": {"name": [name]}}}).json()["events"]

    assert [event["payload"] for event in wait_until(recorded)] == [{"snapshot": 3}]
