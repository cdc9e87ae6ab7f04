"""Walking an operator through consent, the filters and the poses."""

from collections.abc import Mapping
from datetime import datetime
from itertools import groupby
from typing import Protocol

from PIL import Image

from facemill.capture.camera import Camera
from facemill.capture.checks import faults
from facemill.capture.records import Consent, Sidecar
from facemill.capture.session import Session, Step, steps
from facemill.capture.settings import RecordSettings
from facemill.common.errors import UsageError
from facemill.pipelines.sheets import parse_date

_FILTERS = {
    "visible": "Fit the visible filter, which blocks infrared",
    "infrared": "Fit the infrared filter, which blocks visible light",
    "full": "Take the filter off",
}
_POSES = {
    "frontal": "look at the camera",
    "left": "turn to their own left",
    "right": "turn to their own right",
    "up": "look up",
    "down": "look down",
}


class Operator(Protocol):
    def tell(self, message: str) -> None: ...

    def show(self, picture: Image.Image) -> None: ...

    def ask(self, question: str) -> str:
        """Text that is not empty."""

    def choose(self, question: str, choices: Mapping[str, str], *, default: bool = True) -> str:
        """One of the keys of `choices`, which says what each does. With `default`, Enter picks the first."""


class _QuitError(Exception):
    pass


def take_consent(session: Session, operator: Operator, reference: str, scope: str, expires: str) -> None:
    """Record consent, asking for what was not given. A record that still holds is kept unless something was."""
    if earlier := session.consent():
        operator.tell(f"{session.subject} has been here before, with consent {earlier.reference}.")
        if not (fault := earlier.fault()) and not (reference or scope or expires):
            return
        if fault:
            operator.tell(f"A new record is needed: {fault}.")
    holding = earlier if earlier and not earlier.fault() else Consent()
    consent = Consent(
        subject=session.subject,
        reference=reference or holding.reference or operator.ask("Reference of the signed consent form"),
        scope=scope or holding.scope or operator.ask("What the pictures may be used for"),
        expires=None if expires else holding.expires,
    )
    while not consent.expires:
        try:
            consent.expires = parse_date(expires or operator.ask("Last day of the consent (year-month-day)"))
        except ValueError as error:
            if expires:
                raise UsageError(f"--consent-expires: {error}") from error
            operator.tell(f"Again, please: {error}")
    if fault := consent.fault():
        raise UsageError(f"Nothing was recorded: {fault}.")
    if consent != earlier:
        question = f"Has {session.subject} agreed to '{consent.scope}' until {consent.expires} ({consent.reference})?"
        if operator.choose(question, {"y": "yes", "n": "no"}, default=False) != "y":
            raise UsageError("Nothing was recorded: consent was not confirmed.")
        session.save_consent(consent)


def record(session: Session, camera: Camera, operator: Operator, lighting: str, settings: RecordSettings) -> list[Step]:
    """Take the shots that the session lacks. Returns those that it still lacks."""
    session.tidy()
    planned = steps(lighting, settings.extra_frontal)
    done = {step: sidecar for step in planned if (sidecar := session.finished(step))}
    if done:
        operator.tell(f"Resuming: {len(done)} of {len(planned)} shots are taken.")
    try:
        for spectrum, lacking in groupby([step for step in planned if step not in done], lambda step: step.spectrum):
            question = f"{_FILTERS[spectrum]}, with the face in the middle of the picture."
            camera.release()  # the last filter's exposure would make the preview black or white
            if not _go_on(camera, operator, question, "ready", "skip this filter"):
                continue
            held = [sidecar.exposure for step, sidecar in done.items() if step.spectrum == spectrum]
            if held and held[-1]:
                camera.hold(held[-1])
            else:
                camera.meter()
            _focus(camera, operator)
            for step in lacking:
                question = f"[{planned.index(step) + 1}/{len(planned)}] {spectrum}: ask them to {_POSES[step.pose]}."
                if _go_on(camera, operator, question, "shoot", "skip") and (
                    sidecar := _take(session, camera, operator, step, settings)
                ):
                    done[step] = sidecar
    except _QuitError:
        pass
    return [step for step in planned if step not in done]


def _go_on(camera: Camera, operator: Operator, question: str, go: str, skip: str) -> bool:
    while (answer := operator.choose(question, {"g": go, "p": "preview", "s": skip, "q": "quit"})) == "p":
        operator.show(camera.shoot()[0])
    if answer == "q":
        raise _QuitError
    return answer == "g"


def _focus(camera: Camera, operator: Operator) -> None:
    choices = {"f": "focus again", "c": "continue", "q": "quit"}
    while not camera.focus():
        if (answer := operator.choose("The camera found no focus. More light may help.", choices)) == "q":
            raise _QuitError
        if answer == "c":
            return


def _take(session: Session, camera: Camera, operator: Operator, step: Step, settings: RecordSettings) -> Sidecar | None:
    while True:
        picture, exposure, lens_position = camera.shoot()
        found = faults(picture, settings)
        choices = {"r": "retake", "m": "meter, focus and retake", "k": "keep", "s": "skip"}
        answer = operator.choose(f"The shot is {' and '.join(found)}.", choices) if found else "k"
        if answer == "s":
            return None
        if answer == "m":
            camera.meter()
            _focus(camera, operator)
        if answer == "k":
            sidecar = Sidecar(
                spectrum=step.spectrum,
                pose=step.pose,
                lighting=step.lighting,
                sensor=camera.sensor,
                tuning_file=camera.tuning_file,
                exposure=exposure,
                lens_position=lens_position,
                faults=found,
                taken=datetime.now().astimezone(),
            )
            session.save(step, picture, sidecar, settings.jpeg_quality)
            return sidecar
