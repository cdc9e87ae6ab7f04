"""The camera's view in a terminal, for an operator who has no desktop, as over SSH."""

import numpy as np
from PIL import Image, ImageDraw
from rich.color import Color
from rich.console import Console
from rich.style import Style
from rich.text import Text

from facemill.capture.checks import middle_xyxy

_MAX_SIDE_PX = 100
_PROMPT_LINES = 3


def print_picture(picture: Image.Image) -> None:
    """Two pixels a character, with a box round the part that is checked."""
    console = Console()
    small = picture.convert("RGB")
    small.thumbnail((min(console.width, _MAX_SIDE_PX), max(8, 2 * (console.height - _PROMPT_LINES))))
    ImageDraw.Draw(small).rectangle(middle_xyxy(small), outline="lime")
    rows = np.asarray(small).tolist()
    for upper, lower in zip(rows[::2], rows[1::2], strict=False):
        pairs = zip(upper, lower, strict=True)
        styles = (Style(color=Color.from_rgb(*top), bgcolor=Color.from_rgb(*bottom)) for top, bottom in pairs)
        console.print(Text.assemble(*(("\N{UPPER HALF BLOCK}", style) for style in styles)))
