"""Whether a shot should be taken again. There is no detector on the Pi, so the middle stands for the face."""

import numpy as np
from PIL import Image, ImageFilter

from facemill.capture.settings import RecordSettings

_SIDE_PX = 112


def faults(picture: Image.Image, settings: RecordSettings) -> list[str]:
    """Any of `dark`, `clipped` and `blurred`."""
    middle = picture.crop(middle_xyxy(picture))
    # The brightest channel, since through the infrared filter one of them may hold nearly nothing.
    brightest = np.asarray(middle.resize((256, 256), Image.Resampling.NEAREST)).max(axis=2) / 255
    if np.percentile(brightest, 99) < settings.min_brightness:
        return ["dark"]
    found = {
        "clipped": (brightest > 0.98).mean() > settings.max_clipped,
        "blurred": sharpness(middle) < settings.min_sharpness,
    }
    return [name for name, present in found.items() if present]


def middle_xyxy(picture: Image.Image) -> tuple[int, int, int, int]:
    half, x, y = min(picture.size) // 4, picture.width // 2, picture.height // 2
    return x - half, y - half, x + half, y + half


def sharpness(picture: Image.Image) -> float:
    """The share of the detail that a slight blur takes away, in the worse direction. Contrast does not affect it."""
    small = picture.convert("L").resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BOX)
    before, after = (np.asarray(image, float) for image in (small, small.filter(ImageFilter.GaussianBlur(1.5))))
    return min(
        1 - float((np.square(np.diff(after, axis=axis)).sum() + 1) / (np.square(np.diff(before, axis=axis)).sum() + 1))
        for axis in (0, 1)
    )
