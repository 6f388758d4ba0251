# The image of every Ray node. From the repository's root: docker build -f clusters/Dockerfile -t idiomgrid:0.1.0 .
# The devel image, because DeepSpeed compiles its operators on first use. Its CUDA version is that of the locked torch.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04

# KubeRay's probes use wget; the cloud launcher uses rsync and ssh. Ubuntu drops old versions, so they are not pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ openssh-client python3-dev python3-venv rsync wget \
    && rm -rf /var/lib/apt/lists/*

ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH UV_NO_CACHE=1
WORKDIR /opt/idiomgrid

# boto3 is for the cloud launcher's autoscaler, and trl for benchmarks.speed.gpu.
COPY pyproject.toml requirements.lock ./
RUN python3 -m venv /opt/venv \
    && pip install --no-cache-dir uv==0.13.15 \
    && uv pip install --requirement pyproject.toml --extra vllm --constraint requirements.lock boto3 trl

COPY . .
RUN uv pip install --no-deps .

ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 VLLM_NO_USAGE_STATS=1 MLFLOW_DISABLE_TELEMETRY=true
# The base image's `ubuntu`, which the cloud launcher's SSH user also is.
USER 1000
WORKDIR /home/ubuntu
