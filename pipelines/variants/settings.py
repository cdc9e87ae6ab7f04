"""Settings of low-light and low-resolution variants."""

from storage.settings import Section


class VariantSettings(Section):
    """Settings of low-light and low-resolution variants."""
