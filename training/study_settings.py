"""Settings of the MSIDA and spectral studies."""

from storage.settings import Section


class StudySettings(Section):
    """Settings of the MSIDA and spectral studies."""
