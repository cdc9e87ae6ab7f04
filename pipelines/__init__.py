"""Pixels to samples: crawl, decode, shots, faces, tracking, crops and variants."""

import os

# onnxruntime reads this when it is first imported, which is always after this package.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
