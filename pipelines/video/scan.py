"""What workers run: the survey of a chunk, and the stages from decode to select."""

from dataclasses import replace

from facemill.pipelines.faces.crops import align
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.face import Face, Floats
from facemill.pipelines.faces.models import Models
from facemill.pipelines.faces.search import refine
from facemill.pipelines.video.decode import ChunkDecoder
from facemill.pipelines.video.detect import detect, search
from facemill.pipelines.video.fingerprint import Fingerprinter
from facemill.pipelines.video.heads import region_around
from facemill.pipelines.video.identify import Describer
from facemill.pipelines.video.probe import probe
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.records import Chunk, Scan, SurveyedFace, Video
from facemill.pipelines.video.segments import segments_of
from facemill.pipelines.video.select import select
from facemill.pipelines.video.shots import Neighbourhood, SampledFrame, shots
from facemill.pipelines.video.track import track

__all__ = ["probe", "scan", "survey", "warm_up"]


def warm_up(models: Models) -> float:
    """Load the models. Returns the embedder's threshold, or 0 with none."""
    load_detector(models.detector, models.device)
    return Describer(models).threshold


def survey(video: Video, recipe: Recipe, _source_id: str, chunk: Chunk) -> Scan:
    """Who is where, by a few frames of each GOP."""
    settings, detector = recipe.video, load_detector(recipe.models.detector, recipe.models.device)
    describer, fingerprinter, result, frame = Describer(recipe.models), Fingerprinter(), Scan(), None
    found: list[tuple[float, Floats]] = []
    for time_s, until_s, picture in ChunkDecoder(video, chunk).surveyed():
        if picture is None:
            result.unread_s.append(time_s)
            continue
        frame, before = SampledFrame.of(time_s, picture), frame
        if not (before and frame.repeats(before)):
            faces, found = search(detector, frame, settings, [], result.funnel, thorough=True), []
            if not frame.blank:
                fingerprinter.add(time_s, frame.overview, faces)
            for rough in faces:
                if (descriptor := describer.recall(head := frame.head(region_around(rough)))) is not None:
                    found.append((rough.confidence, descriptor))
                elif face := refine(detector, picture, rough, settings.weak_confidence):
                    found.append(
                        (face.confidence, describer.describe(head, align(picture, face), frame.overview, face))
                    )
        result.surveyed += [SurveyedFace(time_s, until_s, *each) for each in found]
    return replace(result, fingerprint=fingerprinter.hashes)


def scan(video: Video, recipe: Recipe, source_id: str, chunk: Chunk) -> Scan:
    settings, detector = recipe.video, load_detector(recipe.models.detector, recipe.models.device)
    decoder, fingerprinter, result = ChunkDecoder(video, chunk), Fingerprinter(), Scan()

    def noted(around: Neighbourhood, faces: list[Face]) -> tuple[Neighbourhood, list[Face]]:
        result.cuts_s += [around.frame.time_s] if around.frame.shot != result.last_shot else []
        result.too_small += [(around.frame.time_s, face) for face in around.frame.too_small]
        result.last_shot = around.frame.shot
        if not around.frame.blank:
            fingerprinter.add(around.frame.time_s, around.frame.overview, faces)
        return around, faces

    frames = shots(decoder.sampled(settings.looks_per_s), settings.cut_threshold, result.funnel)
    detections = (noted(*each) for each in detect(frames, detector, settings, result.funnel))
    steps = track(detections, settings, result.funnel)
    for each, selection in select(steps, detector, recipe, source_id, chunk, result.funnel):
        result.segments += segments_of(each, selection, settings, warm_up(recipe.models), result.funnel)
    return replace(result, fingerprint=fingerprinter.hashes, damaged_s=decoder.damaged_s)
