# docker build --file docker/Dockerfile --build-arg FLAVOUR=gpu --tag hilum:0.2.0-gpu .
#
# FLAVOUR is cpu, gpu, or core: no torch, so datasets can be audited but models cannot.
# tests/deploy/test_deploy_image.py reads this file and carries out the steps of core.
ARG FLAVOUR=cpu
ARG BASE=python:3.11.14-slim-bookworm

FROM ${BASE} AS base
ARG PIP_INDEX_URL
ENV PATH=/opt/hilum/bin:$PATH \
    PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /build

FROM base AS wheel
COPY pyproject.toml README.md LICENSE ./
COPY services services
RUN pip wheel --no-cache-dir --no-deps --wheel-dir dist .

# The libraries never see the code, so a new commit does not change their gigabytes.
FROM base AS core
COPY pyproject.toml constraints.txt docker/requirements.py ./
RUN python -m venv /opt/hilum \
 && python requirements.py >core.txt \
 && python requirements.py models >models.txt \
 && pip install --no-cache-dir --no-compile -c constraints.txt -r core.txt

# The root file system is read-only, so bytecode is made here. A few shipped files are templates that do not compile.
FROM core AS cpu
# The index of torch's CPU builds. Without it pip takes the CUDA build, which also works but is 5 GB larger.
ARG TORCH_INDEX
RUN grep -E '^torch(vision)?==' constraints.txt >torch.txt \
 && pip install --no-cache-dir --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} -r torch.txt \
 && pip install --no-cache-dir -c constraints.txt -r models.txt \
 && (python -m compileall -qq -j0 /opt/hilum/lib || true)

# torch brings CUDA and cuDNN as wheels, and ONNX Runtime uses the same ones. The node gives only the driver.
FROM core AS gpu
# The two builds of ONNX Runtime overwrite each other's files.
RUN sed -n 's/^onnxruntime==/onnxruntime-gpu==/p' constraints.txt >gpu.txt \
 && test -s gpu.txt \
 && pip uninstall --yes onnxruntime \
 && pip install --no-cache-dir -c constraints.txt -r models.txt -r gpu.txt \
 && (python -m compileall -qq -j0 /opt/hilum/lib || true)

# hadolint ignore=DL3006
FROM ${FLAVOUR} AS libraries

FROM base AS hilum
COPY --from=libraries /opt/hilum /opt/hilum
# GKE mounts the driver under /usr/local/nvidia, and does not tell the loader.
ENV HILUM_MODELS=/opt/weights \
    HILUM_STORE=/data/store \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PYTHONUNBUFFERED=1
# timm names, between spaces, that users may train from. ResNet-18 is always there.
ARG ARCHITECTURES
ARG HF_ENDPOINT
# hadolint ignore=SC2086
RUN --mount=type=bind,from=wheel,source=/build/dist,target=/build/dist \
    pip install --no-cache-dir --no-deps --no-index dist/hilum-*.whl \
 && hilum models pull $ARCHITECTURES
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp hilum \
 && install -d -o hilum -g hilum /data
USER 10001:10001
WORKDIR /data
EXPOSE 8080 9090 11112 50051
ENTRYPOINT ["hilum"]
CMD ["--help"]
