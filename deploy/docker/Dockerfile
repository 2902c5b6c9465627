# From the repository's root: docker build -f deploy/docker/Dockerfile -t streamconf:0.1.0 .
FROM python:3.11-slim

# Add sklearn or river to host their models: --build-arg EXTRAS=confluent,sklearn
ARG EXTRAS=confluent

COPY pyproject.toml README.md /opt/streamconf/source/
COPY streamconf /opt/streamconf/source/streamconf
COPY connectors /opt/streamconf/source/connectors
RUN pip install --no-cache-dir "/opt/streamconf/source[${EXTRAS}]"

# numba keys its cache by processor model. Generic code fits every node of this architecture.
ENV NUMBA_CPU_NAME=generic
COPY --chmod=755 deploy/docker/compile_kernels.py deploy/docker/entrypoint /opt/streamconf/
RUN NUMBA_CACHE_DIR=/opt/streamconf/kernels python /opt/streamconf/compile_kernels.py

ENV NUMBA_CACHE_DIR=/tmp/numba
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["/opt/streamconf/entrypoint"]
CMD ["--help"]
