"""The hash by which finished work is recognised."""

import hashlib
import json
from collections.abc import Mapping

from facemill.common.settings import Section
from facemill.storage.records import ModelUse


def recipe_of(version: str, sections: Mapping[str, Section], models: Mapping[str, ModelUse]) -> str:
    """A hash of all that decides a source's samples. `version` names the code, and changes when its results do."""
    settings = {name: section.model_dump(mode="json") for name, section in sections.items()}
    text = json.dumps([version, settings, {role: use.sha256 for role, use in models.items()}], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
