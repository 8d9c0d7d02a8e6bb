# The image for the podman and docker runners. The toolchain is mounted when a build runs, so
# the base only has to bring a shell, glibc and libstdc++. `--image NAME` sets BASE.
ARG BASE=docker.io/library/debian:bookworm-slim
FROM ${BASE}
ENTRYPOINT []
WORKDIR /archbuild/work
