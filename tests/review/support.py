import threading
from contextlib import ExitStack, contextmanager

from facemill.review.handlers import Handlers
from facemill.review.listener import Listener
from facemill.review.requests import PeopleRequest
from facemill.review.server import ReviewServer
from facemill.storage.commit import commit


def amend_sources(dataset, source_ids, **fields):
    """Change ledger rows, as ingesting a changed consent record does."""
    commit(dataset, "capture ingest", lambda draft: draft.set_fields(dict.fromkeys(source_ids, fields)))


def people(view, **wanted):
    return view.people.page(PeopleRequest(count=200, **wanted))["items"]


@contextmanager
def serving():
    """Gives a function that starts a server."""
    with ExitStack() as running:

        def start(dataset, who="ana"):
            server = running.enter_context(ReviewServer(Handlers(dataset, who), Listener()))
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            running.callback(server.shutdown)
            return server

        yield start
