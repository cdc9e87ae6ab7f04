"""Class activation maps over faces, and their mean in each region of the face."""

from collections.abc import Mapping

import cv2
import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.photos.regions import REGIONS, region_masks


def region_means(rows: pa.Table, maps: Floats) -> Floats:
    """Shots x regions: the activation summed over a region and divided by its area.

    A region that a shot lacks, or does not show, is NaN.
    """
    means = np.full((rows.num_rows, len(REGIONS)), np.nan)
    for shot, row in enumerate(rows.select(["details", "transform", "width", "height"]).to_pylist()):
        if masks := region_masks(row):
            enlarged = _enlarged(maps[shot], row["width"], row["height"])
            means[shot] = [enlarged[masks[name]].mean() if masks[name].any() else np.nan for name in REGIONS]
    return means


def overlay_figure(
    title: str, faces_rgb: Mapping[str, Image], maps: Mapping[tuple[str, str], Floats], people: int
) -> Figure:
    """A row for each spectrum and mode in `maps`: the average face and map, then those of the first `people`."""
    figure = Figure((2 * (people + 1) + 1.6, 1.9 * len(maps) + 0.6), layout="constrained")
    figure.suptitle(title)
    grid = figure.subplots(len(maps), people + 1, squeeze=False)
    for row, ((spectrum, mode), of_shots) in zip(grid, maps.items(), strict=True):
        faces = faces_rgb[spectrum]
        shown = [(faces.mean(0), of_shots.mean(0)), *zip(faces[:people], of_shots[:people], strict=True)]
        for axes, (face, activation) in zip(row, shown, strict=True):
            axes.imshow(face.mean(2), cmap="gray")
            painted = axes.imshow(_enlarged(activation, *face.shape[1::-1]), cmap="viridis", alpha=0.5, vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
        row[0].set_ylabel(f"{spectrum}\n{mode}")
    for number, axes in enumerate(grid[0]):
        axes.set_title(f"person {number}" if number else "average", fontsize="medium")
    figure.colorbar(painted, ax=grid, label="activation", shrink=min(1, 2 / len(maps)))
    return figure


def _enlarged(activation: Floats, width: int, height: int) -> Floats:
    return np.asarray(cv2.resize(activation.astype(np.float32), (width, height), interpolation=cv2.INTER_LINEAR))
