"""The one pass over a part of a video, in a worker."""

from collections.abc import Iterable, Iterator

from facemill.pipelines.faces.detectors import Detector, load_detector
from facemill.pipelines.faces.embedder import Embedder, load_embedder
from facemill.pipelines.faces.models import Models
from facemill.pipelines.video.fingerprint import Fingerprinter
from facemill.pipelines.video.looks import Cuts, Look, Shots
from facemill.pipelines.video.reader import Reader
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.results import Part, Scan, Video
from facemill.pipelines.video.skimming import Skimmer
from facemill.pipelines.video.tracker import Tracker
from facemill.pipelines.video.tracks import Track
from facemill.pipelines.video.vetting import vet


def load_models(models: Models) -> tuple[Detector, Embedder | None]:
    embedder = load_embedder(models.embedder, models.device) if models.embedder else None
    return load_detector(models.detector, models.device), embedder


def scan(video: Video, part: Part, recipe: Recipe) -> Scan:
    settings, models, result = recipe.video, recipe.models, Scan()
    reader = Reader(video, part, settings.looks_per_s)
    detector, embedder = load_models(models)
    result.threshold = embedder.threshold if embedder else 1
    tracker = Tracker(recipe, detector, result.funnel)
    cuts = Cuts(settings.cut_threshold)
    shots, fingerprinter = Shots(cuts), Fingerprinter()
    skimmer = Skimmer(reader, tracker, cuts, (detector, embedder), settings)

    def looks() -> Iterator[Look]:
        for time_s, frame in reader:
            look = Look.at(time_s, frame)
            yield look
            skimmer.consider(look)

    def collect(tracks: Iterable[Track]) -> None:
        for track in tracks:
            result.pieces += vet(track, embedder, settings, result.funnel)

    for moment in shots.moments(looks()):
        look = moment.look
        faces = tracker.find(look)
        shared = look.time_s == reader.end_s  # the next part samples this look
        collect(tracker.update(moment, faces, sample=not shared))
        if not look.blank:
            fingerprinter.add(look.time_s, look.overview, faces)
        result.last_shot = look.shot
    collect(tracker.finish())
    result.funnel.drop("looks", "a flash", number=shots.flashes)
    result.fingerprint, result.damaged_s = fingerprinter.hashes, reader.damaged_s
    return result
