"""What workers run: the survey of a chunk, and the stages from decode to select."""

from dataclasses import replace

from facemill.pipelines.faces.crops import align
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.face import Face, Floats
from facemill.pipelines.faces.models import Models
from facemill.pipelines.faces.search import refine
from facemill.pipelines.video.decode import ChunkDecoder
from facemill.pipelines.video.detect import detect, search
from facemill.pipelines.video.fingerprint import new_hashes
from facemill.pipelines.video.heads import region_around
from facemill.pipelines.video.identify import Describer
from facemill.pipelines.video.probe import probe
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.records import Chunk, Scan, SurveyedFace, Video
from facemill.pipelines.video.segments import segments_of
from facemill.pipelines.video.select import select
from facemill.pipelines.video.shots import SampledFrame, shots
from facemill.pipelines.video.track import track

__all__ = ["probe", "scan", "survey", "warm_up"]


def warm_up(models: Models) -> float:
    """Load the models. Returns the embedder's threshold, or 0 with none."""
    load_detector(models.detector, models.device)
    return Describer(models).threshold


def survey(video: Video, recipe: Recipe, _source_id: str, chunk: Chunk) -> Scan:
    """Who is where, by a few frames of each GOP."""
    settings, detector, result = recipe.video, load_detector(recipe.models.detector, recipe.models.device), Scan()
    describer, frame, found = Describer(recipe.models), None, []

    def descriptor_of(frame: SampledFrame, rough: Face) -> Floats | None:
        if (known := describer.recall(head := frame.head(region_around(rough)))) is not None:
            return known
        face = refine(detector, frame.picture, rough, settings.min_confidence)
        return describer.describe(head, align(frame.picture, face), frame.overview, face) if face else None

    for time_s, until_s, picture in ChunkDecoder(video, chunk).surveyed():
        if picture is None:
            result.unread_s.append(time_s)
            continue
        frame, before = SampledFrame.of(time_s, picture), frame
        if not (before and frame.repeats(before)):
            faces = search(detector, frame, settings, [], result, thorough=True)
            found = [descriptor_of(frame, rough) for rough in faces]
            result.fingerprint += [] if frame.blank else new_hashes(time_s, frame.overview, faces, result.fingerprint)
        result.surveyed += [SurveyedFace(time_s, until_s, each) for each in found if each is not None]
    return replace(result, too_small=[])


def scan(video: Video, recipe: Recipe, source_id: str, chunk: Chunk) -> Scan:
    settings, detector, result = recipe.video, load_detector(recipe.models.detector, recipe.models.device), Scan()
    decoder = ChunkDecoder(video, chunk)
    frames = shots(decoder.sampled(settings.looks_per_s), settings.cut_threshold, result)
    steps = track(detect(frames, detector, settings, result), settings, result.funnel)
    for each, selection in select(steps, detector, recipe, source_id, chunk, result.funnel):
        result.segments += segments_of(each, selection, settings, warm_up(recipe.models), result.funnel)
    return replace(result, damaged_s=decoder.damaged_s)
