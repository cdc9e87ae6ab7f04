# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t facemill-cpu .
#   docker build -f docker/Dockerfile --target cuda -t facemill-cuda .

FROM python:3.11-slim AS installer
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/facemill UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock ./

# Libraries go in before the source, so that a change of code does not fetch them again.
FROM installer AS cpu-packages
RUN uv sync --frozen --no-dev --no-install-project --extra dask --extra s3
COPY . .
# Deno is the JavaScript runtime that yt-dlp needs for YouTube.
RUN uv pip install --python /opt/facemill --no-deps . deno

FROM installer AS cuda-packages
# onnxruntime-gpu takes the place of onnxruntime, at its locked version. The two would overwrite each other's files.
RUN uv sync --frozen --no-dev --no-install-project --extra train --extra s3 --no-install-package onnxruntime \
    && uv export --frozen --no-dev --no-emit-project --no-hashes --extra train --output-file locked.txt --quiet \
    && version="$(sed -n 's/^onnxruntime==\([0-9.]*\).*/\1/p' locked.txt)" \
    && uv pip install --python /opt/facemill --constraint locked.txt "onnxruntime-gpu[cuda,cudnn]==$version"
COPY . .
RUN uv pip install --python /opt/facemill --no-deps .

FROM python:3.11-slim AS runtime
RUN useradd --uid 1000 facemill && install --directory --owner facemill /data
# All that is written goes to /data or /tmp, so the images also run under another user id.
ENV PATH=/opt/facemill/bin:$PATH USER=facemill HOME=/tmp FACEMILL_CACHE=/data/.cache \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/prefect-ui \
    DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1 \
    DENO_NO_UPDATE_CHECK=1
USER 1000
WORKDIR /data

# NVIDIA's wheels carry CUDA and cuDNN. The host gives the driver, through NVIDIA's container toolkit.
FROM runtime AS cuda
COPY --from=cuda-packages /opt/facemill /opt/facemill
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["prefect", "worker", "start", "--pool", "facemill-gpu", "--limit", "1"]

FROM runtime AS cpu
COPY --from=cpu-packages /opt/facemill /opt/facemill
CMD ["prefect", "worker", "start", "--pool", "facemill-cpu"]
