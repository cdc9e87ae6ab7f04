"""Settings of training."""

from storage.settings import Section


class TrainSettings(Section):
    """Settings of training."""
