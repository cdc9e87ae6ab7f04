from facemill.capture.ingest import ingest
from facemill.common.progress import Progress
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset
from tests.photos.support import InProcess, put

CONSENT = ["--consent-reference", "form 17", "--consent-scope", "research", "--consent-expires", "2999-12-31"]
HEADER = "file,subject,spectrum,pose,consent_reference,consent_scope,consent_expires"


def run_ingest(folder, location, **capture):
    settings = load_settings(None, {f"capture.{key}": value for key, value in capture.items()})
    return ingest(folder, Dataset(location), settings, settings.photos, settings.capture, InProcess(), Progress())


def plain_folder(root, *lines, header=HEADER):
    """A sheet, and a portrait for each of its rows, whose files are named by numbers."""
    for line in lines:
        name = line.partition(",")[0]
        put(root / name, int(name.partition(".")[0]))
    (root / "shots.csv").write_text("\n".join([header, *lines]))
    return root
