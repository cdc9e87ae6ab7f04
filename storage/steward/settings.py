"""Settings of approval and retention."""

from storage.settings import Section


class StewardSettings(Section):
    """Settings of approval and retention."""
