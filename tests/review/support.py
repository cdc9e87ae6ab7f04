from facemill.storage.commit import commit


def amend_sources(dataset, source_ids, **fields):
    """Change ledger rows, as ingesting a changed consent record does."""
    commit(dataset, "capture ingest", lambda draft: draft.set_fields(dict.fromkeys(source_ids, fields)))
