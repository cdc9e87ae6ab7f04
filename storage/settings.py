"""The settings of the dataset itself."""

from typing import Self

from pydantic import Field, model_validator

from facemill.common.settings import Section


class DatasetSettings(Section):
    """How new data is laid out. Changing these never moves data that is already stored."""

    shard_mb: float = Field(64, gt=0, le=2000)
    """Size that shards are packed towards."""
    validation_share: float = Field(0.1, ge=0, le=1)
    """Share of groups (people, videos, searched names) that go to the validation split."""
    test_share: float = Field(0.0, ge=0, le=1)
    """Share of groups that go to the test split."""

    link_people: bool = True
    """Give a person one label across videos. If off, matches are only suggested, and still keep to one split."""

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.validation_share + self.test_share > 1:
            raise ValueError("validation_share and test_share add up to more than 1")
        return self
