"""The face detectors, behind one interface."""

from functools import cache
from types import SimpleNamespace
from typing import Protocol

import cv2
import numpy as np

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.face import Face, Floats, Image, nms
from facemill.pipelines.faces.network import Network
from facemill.pipelines.faces.plugins import Plugin
from facemill.pipelines.faces.runtime import Graph
from facemill.pipelines.faces.settings import Device

_STRIDES = (8, 16, 32)
_MIN_GPU_PIXELS = 2**16


class Detector(Protocol):
    def detect(self, image_bgr: Image, min_confidence: float) -> list[Face]:
        """The faces of about 10 to 300 px in a picture, the most confident first."""


class YuNet:
    def __init__(self, device: Device) -> None:
        self._network = Network(Graph.registered("yunet", "with_merged_heads"), device, _MIN_GPU_PIXELS)

    def detect(self, image_bgr: Image, min_confidence: float) -> list[Face]:
        padded = _pad(image_bgr)
        pairs, boxes, points = self._network.run([padded.transpose(2, 0, 1)])[0]
        pairs, boxes, points = pairs[0], boxes[0], points[0]
        squared = pairs[:, 0] * pairs[:, 1]
        hits = np.flatnonzero(squared > min_confidence**2)
        if not len(hits):
            return []
        cells, boxes, scores = _cells(*padded.shape[:2])[hits], boxes[hits], np.sqrt(squared[hits]).tolist()
        corner, stride = cells[:, :2], cells[:, 2:]
        size = np.exp(boxes[:, 2:]) * stride
        start = corner + boxes[:, :2] * stride - size / 2
        xywh = np.concatenate([start, size], axis=1).tolist()
        faces = []
        for i in cv2.dnn.NMSBoxes(xywh, scores, 0, 0.3):
            x, y, width, height = xywh[i]
            landmarks = corner[i] + points[hits[i]].reshape(5, 2) * stride[i]
            faces.append(Face(np.array([x, y, x + width, y + height]), landmarks, scores[i]))
        return faces


class YuFace:
    """YuNet as its authors compile it into a wheel, weights included. It reports whole pixels."""

    def __init__(self) -> None:
        import yuface

        self._detect = yuface.detect

    def detect(self, image_bgr: Image, min_confidence: float) -> list[Face]:
        # The wheel's wrapper warns about large pictures, and its result holds a limited number of faces.
        scale = min(1.0, 960 / max(image_bgr.shape))
        image = (
            image_bgr if scale == 1 else cv2.resize(image_bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        )
        faces = [
            Face(np.r_[box[:2], box[:2] + box[2:]] + 0.5, points[:10].reshape(5, 2) + 0.5, float(percent) / 100)
            for percent, box, points in zip(*self._detect(np.ascontiguousarray(image), min_confidence), strict=True)
        ]
        return nms([face.moved(1 / scale) for face in faces])


class Scrfd:
    # SCRFD scores a clear face about 0.8 where YuNet gives 0.93. This power puts it on YuNet's scale.
    _CALIBRATION = 0.5

    def __init__(self, device: Device) -> None:
        try:
            from insightface.model_zoo.scrfd import SCRFD
        except ImportError as error:
            raise FacemillError(f"The scrfd detector needs facemill's `insightface` extra ({error}).") from error
        network = Network(Graph.registered("scrfd", "for_any_size"), device, _MIN_GPU_PIXELS // 8)
        session = SimpleNamespace(
            get_inputs=network.session.get_inputs,
            get_outputs=network.session.get_outputs,
            run=lambda _, feed: network.run(feed[network.input.name])[0],
        )
        self._model = SCRFD(session=session)

    def detect(self, image_bgr: Image, min_confidence: float) -> list[Face]:
        padded = _pad(image_bgr)
        self._model.det_thresh = min_confidence ** (1 / self._CALIBRATION)
        boxes, landmarks = self._model.detect(padded, input_size=padded.shape[1::-1])
        return [
            Face(box[:4].astype(float), points.astype(float), float(box[4]) ** self._CALIBRATION)
            for box, points in zip(boxes, landmarks, strict=True)
        ]


class PluginDetector:
    """A plug-in from an RGB picture to a box, five landmarks and a confidence for each face."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin

    def detect(self, image_bgr: Image, min_confidence: float) -> list[Face]:
        result = self._plugin(image_bgr[:, :, ::-1].copy())
        try:
            faces = [_checked_face(*found) for found in result]
        except (TypeError, ValueError) as error:
            expected = "a list of (box as x0, y0, x1, y1; five landmarks as x, y; confidence from 0 to 1)"
            raise self._plugin.wrong_result(result, expected) from error
        return sorted((face for face in faces if face.confidence >= min_confidence), key=lambda face: -face.confidence)


def _checked_face(box_xyxy: object, landmarks: object, confidence: float) -> Face:
    box, points = np.array(box_xyxy, float).reshape(4), np.array(landmarks, float).reshape(5, 2)
    if not (np.isfinite(box).all() and np.isfinite(points).all() and all(box[2:] > box[:2]) and 0 <= confidence <= 1):
        raise ValueError("not a face")
    return Face(box, points, float(confidence))


@cache
def load_detector(name: str | Plugin, device: Device = "cpu") -> Detector:
    if isinstance(name, Plugin):
        return PluginDetector(name)
    if name == "yuface":
        return YuFace()
    return YuNet(device) if name == "yunet" else Scrfd(device)


def _pad(image: Image) -> Image:
    below, beside = (-side % _STRIDES[-1] for side in image.shape[:2])
    if not below and not beside:
        return image
    return np.asarray(cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_CONSTANT), np.uint8)


@cache
def _cells(height: int, width: int) -> Floats:
    """The x, y and stride of each of the detector's outputs."""
    grids = [np.mgrid[0:height:stride, 0:width:stride].reshape(2, -1) for stride in _STRIDES]
    return np.vstack([np.c_[x, y, np.full(len(x), s)] for (y, x), s in zip(grids, _STRIDES, strict=True)]).astype(float)
