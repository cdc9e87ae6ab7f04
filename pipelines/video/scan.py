"""What workers run: the survey of a chunk, and the stages from decode to select."""

import math

from facemill.pipelines.faces.crops import align
from facemill.pipelines.faces.detectors import Detector, load_detector
from facemill.pipelines.faces.embedder import Embedder, load_embedder
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.models import Models
from facemill.pipelines.faces.quality import estimate_pose
from facemill.pipelines.faces.search import refine
from facemill.pipelines.video import thresholds
from facemill.pipelines.video.decode import ChunkDecoder
from facemill.pipelines.video.detect import detect, large, search
from facemill.pipelines.video.fingerprint import Fingerprinter
from facemill.pipelines.video.heads import region_around
from facemill.pipelines.video.identify import Describer, context_of
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.records import Chunk, Scan, Survey, Video
from facemill.pipelines.video.segments import segments_of
from facemill.pipelines.video.select import select
from facemill.pipelines.video.shots import Neighbourhood, SampledFrame, shots
from facemill.pipelines.video.track import track


def load_models(models: Models) -> tuple[Detector, Embedder | None]:
    embedder = load_embedder(models.embedder, models.device) if models.embedder else None
    return load_detector(models.detector, models.device), embedder


def same_person_cosine(models: Models) -> float:
    """0 with no embedder."""
    _, embedder = load_models(models)
    return embedder.threshold if embedder else 0


def survey(video: Video, recipe: Recipe, chunk: Chunk) -> Survey:
    settings, (detector, embedder) = recipe.video, load_models(recipe.models)
    assert embedder  # a video is surveyed only to tell people apart
    describer, fingerprinter, result = Describer(embedder), Fingerprinter(), Survey()
    frame = None
    for gop, time_s, picture in ChunkDecoder(video, chunk).surveyed():
        if picture is None:
            result.unread_s.append(gop.start_s)
            continue
        frame, before = SampledFrame.of(time_s, picture), frame
        if before and time_s - before.time_s < thresholds.UNCHANGED_FOR_S and not frame.differs_anywhere(before):
            continue
        found = search(detector, frame, settings, thorough=True)
        for rough in large(found, settings, result.funnel):
            head = frame.head(region_around(rough))
            if (descriptor := describer.recall(head)) is not None:
                result.faces.append((time_s, rough.confidence, descriptor))
            elif face := refine(detector, picture, rough, settings.weak_confidence, passes=1):
                yaw_deg, context = estimate_pose(face.landmarks).yaw_deg, context_of(frame.overview, face)
                result.faces.append(
                    (time_s, face.confidence, describer.describe(head, align(picture, face), yaw_deg, context))
                )
        if not frame.blank:
            fingerprinter.add(time_s, frame.overview, found)
    result.fingerprint = fingerprinter.hashes
    return result


def scan(video: Video, recipe: Recipe, source_id: str, chunk: Chunk) -> Scan:
    settings, (detector, embedder) = recipe.video, load_models(recipe.models)
    decoder, fingerprinter, result = ChunkDecoder(video, chunk), Fingerprinter(), Scan()

    def noted(around: Neighbourhood, faces: list[Face]) -> tuple[Neighbourhood, list[Face]]:
        result.last_shot = around.frame.shot
        if not around.frame.blank:
            fingerprinter.add(around.frame.time_s, around.frame.overview, faces)
        return around, faces

    frames = shots(decoder.sampled(settings.looks_per_s), settings.cut_threshold, result.funnel)
    detections = (noted(*each) for each in detect(frames, detector, settings, result.funnel))
    steps = track(detections, settings, result.funnel)
    end_s = chunk.gops[-1].end_s if chunk.continued else math.inf
    for each, selection in select(steps, detector, recipe, source_id, end_s):
        result.segments += segments_of(each, selection, embedder, settings, result.funnel)
    result.fingerprint, result.damaged_s = fingerprinter.hashes, decoder.damaged_s
    return result
