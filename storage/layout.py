"""The files of a dataset. facemill reads and deletes only those whose names it makes, and ignores all others."""

import re
import uuid
from pathlib import PurePosixPath

from facemill.common.errors import UsageError
from facemill.storage.store import Store

DATA_FOLDERS = ("shards", "ledger", "tracklets", "suggestions", "decided")
"""Their files are immutable, and are listed by manifests."""
CONTACT_SHEET = "cache/contact-sheet.jpg"
KEPT, SOUND_SUFFIX = "downloads/kept", ".sound"

_TEMPORARY = r"(?:\.[0-9a-f]{8}\.tmp)?"
DATA_FILE = re.compile(rf"(?:{'|'.join(DATA_FOLDERS)})/(\d{{6,}})-\d{{4,}}-[0-9a-f]{{8}}\.(?:tar|parquet){_TEMPORARY}")
STAGED_FILE = re.compile(
    rf"(staging/([0-9a-z_]+)-[0-9a-f]{{12}})/(?:\d+\.bin|(?:samples|tracklets)\.parquet|result\.json){_TEMPORARY}"
)
_DOWNLOAD = r"(?:[0-9a-f]{16}-){1,2}[0-9a-f]{16}\.\w+"
_OTHERS = {
    "snapshots": r"\d{6,}\.json",
    "decisions": r"\d{6,}\.json|faces-[0-9a-f]{16}\.parquet",
    "approvals": r"\d{6,}\.(?:json|parquet|sent)",
    "checked": r"[0-9a-f]{16}\.json",
    "uses": r"[0-9a-f]{16}\.(?:json|parquet)",
    "erasures": r"\d{8}-[0-9a-f]{8}/(?:order|receipt)\.json",
    "staging": r"(?:unsealed|failures)\.json|probe-[0-9a-f]{12}",
    "downloads": rf"run-[0-9a-f]{{12}}(?:\.lock|/.+)|(?:kept/|sent/\d+-run-[0-9a-f]{{12}}-){_DOWNLOAD}",
    "cache": r"contact-sheet\.jpg",
}
_OWN = re.compile(
    "|".join([DATA_FILE.pattern, STAGED_FILE.pattern, *(f"{f}/(?:{name}){_TEMPORARY}" for f, name in _OTHERS.items())])
)


def is_own(path: str) -> bool:
    return bool(_OWN.fullmatch(path))


def own_files(store: Store, *folders: str) -> dict[str, int]:
    """The size of each file that facemill wrote under these folders, temporary ones included."""
    return {path: size for folder in folders for path, size in store.sizes(folder).items() if is_own(path)}


def kept_files(store: Store, *, sound: bool = False) -> dict[str, str]:
    """The path of each kept video, or of each sound track that was fetched apart from one, by source."""
    paths = map(PurePosixPath, own_files(store, KEPT))
    return {path.stem.rpartition("-")[2]: str(path) for path in paths if (path.suffix == SOUND_SUFFIX) == sound}


def require_room(store: Store) -> None:
    """Refuse to start a dataset where its folders would mix with the user's."""
    for folder in (*DATA_FOLDERS, *_OTHERS):
        for path in store.sizes(folder):
            if not is_own(path) and not path.rpartition("/")[2].startswith("."):
                raise UsageError(
                    f"{store.url()} cannot become a dataset: it holds {path}, and a dataset needs {folder}/ for its "
                    "own files. Name a new or empty folder."
                )


def require_commits(store: Store) -> None:
    """Find out before any work is done whether the store can create a file only if it is absent."""
    probe = f"staging/probe-{uuid.uuid4().hex[:12]}"
    store.create(probe, b"")
    store.delete([probe])
