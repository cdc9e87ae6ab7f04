"""Settings of captures."""

from storage.settings import Section


class CaptureSettings(Section):
    """Settings of captures."""
