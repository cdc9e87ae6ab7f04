"""The one pass over a part of a video, in a worker."""

from collections.abc import Iterable, Iterator

from pipelines.faces.detectors import load_detector
from pipelines.faces.embedder import load_embedder
from pipelines.video.fingerprint import Fingerprinter
from pipelines.video.looks import Cuts, Look, Shots
from pipelines.video.reader import Reader
from pipelines.video.recipe import Recipe
from pipelines.video.results import Part, Scan, Video
from pipelines.video.tracker import Tracker
from pipelines.video.tracks import Track
from pipelines.video.vetting import vet


def scan(video: Video, part: Part, recipe: Recipe) -> Scan:
    settings, models, result = recipe.video, recipe.models, Scan()
    reader = Reader(video, part, settings.looks_per_s)
    tracker = Tracker(recipe, load_detector(models.detector, models.device), result.funnel)
    cuts = Cuts(settings.cut_threshold)
    shots, fingerprinter = Shots(cuts), Fingerprinter()

    def looks() -> Iterator[Look]:
        for time_s, frame in reader:
            look = Look.at(time_s, frame)
            yield look
            if tracker.is_satisfied() and (keyframes := reader.peek()):
                ahead = (Look.at(time_s, keyframe) for keyframe in keyframes)
                if all(not cuts.between(look, later) and tracker.would_continue(later) for later in ahead):
                    reader.skip()
                    tracker.note_skip()

    def collect(tracks: Iterable[Track]) -> None:
        for track in tracks:
            embedder = load_embedder(models.embedder, models.device) if models.embedder and track.picks else None
            result.pieces += vet(track, embedder, settings, result.funnel)
            if embedder:
                result.threshold = embedder.threshold

    for moment in shots.moments(looks()):
        look = moment.look
        faces = tracker.find(look)
        shared = look.time_s == reader.end_s  # the next part samples this look
        collect(tracker.update(moment, faces, sample=not shared))
        fingerprinter.add(look, faces)
        result.last_shot = look.shot
    collect(tracker.finish())
    result.funnel.drop("looks", "a flash", number=shots.flashes)
    result.fingerprint, result.damaged_s = fingerprinter.pairs, reader.damaged_s
    return result
