"""Plan: which GOPs to decode, from a survey of who is where, and how to deal them out to workers."""

from bisect import bisect_right
from collections.abc import Collection
from itertools import compress

import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces.face import Floats
from facemill.pipelines.video.identify import Gallery, Ints, margins, quality_of
from facemill.pipelines.video.records import Chunk, Gop, Scan, SurveyedFace
from facemill.pipelines.video.settings import VideoSettings

CHUNK_S, SURVEY_CHUNK_S = (10, 90), (60, 600)  # the least and the most that a worker takes at once


def is_worth_a_survey(gops: list[Gop], settings: VideoSettings) -> bool:
    """Not if one person needs most of the video, nor if keyframes are so rare that the survey decodes most of it."""
    if not settings.enough_samples or settings.labels != "people":
        return False
    survey_s = sum(gop.survey_times[-1] - gop.start_s for gop in gops)
    return survey_s + settings.wanted_s < thresholds.WORTH_A_SURVEY * gops[-1].end_s


def plan(gops: list[Gop], survey: Scan, settings: VideoSettings, threshold: float) -> set[int]:
    """The GOPs that give each person enough seconds, and those that the survey could not read."""
    chosen = {gop_at(gops, at_s) for at_s in survey.unread_s}
    if not (faces := survey.surveyed):
        return chosen
    # A view is surely one person, and is decoded at least once. Views that are probably one person share a quota.
    views, sums = _leader_clustering(np.array([face.descriptor for face in faces]), threshold, thresholds.VIEW_MARGIN)
    people = _leader_clustering(sums, threshold, thresholds.QUOTA_MARGIN)[0][views]
    for person in np.argsort(np.bincount(people), kind="stable"):
        own = list(compress(faces, people == person))
        recognisable = np.median([quality_of(face.descriptor) for face in own]) >= thresholds.RECOGNISABLE
        chosen |= _spread(gops, own, views[people == person], settings.wanted_s if recognisable else 0, chosen)
    return chosen


def gop_at(gops: list[Gop], time_s: float) -> int:
    return bisect_right(gops, time_s, key=lambda gop: gop.start_s) - 1


def chunks(gops: list[Gop], chosen: Collection[int], length_s: tuple[float, float]) -> list[Chunk]:
    """Long chunks first and short ones last, so that workers finish together. They depend on the video alone."""
    made, taken, left_s = [], [], sum(gops[index].duration_s for index in chosen)
    for index in sorted(chosen):
        taken.append(gop := gops[index])
        taken_s = gop.end_s - taken[0].start_s
        # An early keyframe marks a cut, where no face has to be followed from one chunk into the next.
        due_s = np.clip(left_s / 3.5, *length_s) * (0.7 if gop.ends_early else 1.2)
        if index + 1 not in chosen or due_s <= taken_s < left_s - length_s[0] / 2:
            made.append(Chunk(taken, continued=index + 1 in chosen))
            taken, left_s = [], left_s - taken_s
    return made


def _leader_clustering(descriptors: Floats, threshold: float, least_margin: float) -> tuple[Ints, Floats]:
    """Each row joins the best of the groups so far, or starts one. Returns the rows' groups, and the groups' sums."""
    unique, first, rows = np.unique(descriptors, axis=0, return_index=True, return_inverse=True)
    labels, sums = np.zeros(len(unique), int), np.zeros_like(unique)
    count = 0
    for index in np.argsort(first):
        scores = margins(Gallery(unique[index]), Gallery(sums[: count + 1]), threshold)[0]
        labels[index] = label = int(scores.argmax()) if scores.max() >= least_margin else count
        sums[label] += unique[index]
        count = max(count, label + 1)
    return labels[rows.ravel()], sums[:count]


def _spread(gops: list[Gop], faces: list[SurveyedFace], views: Ints, wanted_s: float, chosen: set[int]) -> set[int]:
    """One person's GOPs, each as far in time as can be from the others, until they hold `wanted_s` of the person."""
    times, until = np.array([face[:2] for face in faces]).T
    at = np.array([gop_at(gops, time_s) for time_s in times])
    # A face lasts to the next frame of the survey if that shows it too, or is the next cut. If not, half as long.
    next_s = np.r_[times, np.inf][np.searchsorted(times, until)]
    at_cut = np.array([gops[index].ends_early for index in at])
    seconds = (until - times - thresholds.CUT_LOSS_S * at_cut).clip(0) * (np.diff(times, prepend=-1) > 0)
    seconds *= np.where(at_cut | (next_s - until < 0.5), 1, 0.5)
    seconds *= [quality_of(face.descriptor) >= thresholds.RECOGNISABLE for face in faces]
    if wanted_s and seconds.sum() <= wanted_s:  # all of them, and those in which they may have come on
        return set(at.tolist()) | {i - 1 for i in at.tolist() if i and not gops[i - 1].ends_early}
    decoded, own = np.isin(at, list(chosen)), np.zeros(len(at), bool)
    distance_s = np.full(len(at), gops[-1].end_s)
    while True:
        unseen = ~np.isin(views, views[decoded | own])
        enough = seconds[decoded | own].sum() >= wanted_s and seconds[own].sum() >= wanted_s * thresholds.OWN_SHARE
        if enough and not unseen.any():
            return set(at[own].tolist())
        index = int(np.where(unseen if enough else ~own, distance_s, -1).argmax())
        own |= at == at[index]
        distance_s = np.minimum(distance_s, np.abs(times - times[index]))
