"""Counts of what a job saw, kept and dropped."""

from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel, Field

from facemill.common.plurals import agreeing


class Drop(BaseModel):
    unit: str
    """What was dropped, in the plural: faces, tracklets, photos."""
    reason: str
    setting: str
    """The setting responsible, or empty where none is."""
    count: int

    def row(self) -> tuple[int, str, str, str]:
        return self.count, agreeing(self.count, self.unit), self.reason, self.setting


class Funnel(BaseModel):
    counts: dict[str, int] = Field(default_factory=dict)
    drops: list[Drop] = Field(default_factory=list)

    @property
    def additive(self) -> dict[str, int]:
        """The counts that are true of a sum of sources. A person can be in several, so identities are left out."""
        return {unit: number for unit, number in self.counts.items() if unit != "identities"}

    def count(self, unit: str, number: int = 1) -> None:
        self.counts[unit] = self.counts.get(unit, 0) + number

    def drop(self, unit: str, reason: str, setting: str = "", number: int = 1) -> None:
        for drop in self.drops:
            if (drop.unit, drop.reason, drop.setting) == (unit, reason, setting):
                drop.count += number
                return
        if number:
            self.drops.append(Drop(unit=unit, reason=reason, setting=setting, count=number))


def total(funnels: Iterable[Funnel], less: Iterable[Funnel] = ()) -> Funnel:
    counts: Counter[str] = Counter()
    drops: Counter[tuple[str, str, str]] = Counter()
    for sign, group in ((1, funnels), (-1, less)):
        for funnel in group:
            counts.update({unit: sign * number for unit, number in funnel.counts.items()})
            for drop in funnel.drops:
                drops[drop.unit, drop.reason, drop.setting] += sign * drop.count
    return Funnel(
        counts={unit: number for unit, number in counts.items() if number},
        drops=[Drop(unit=u, reason=r, setting=s, count=n) for (u, r, s), n in sorted(drops.items()) if n],
    )
