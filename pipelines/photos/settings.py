"""Settings of photo imports."""

from storage.settings import Section


class PhotoSettings(Section):
    """Settings of photo imports."""
