# Any base with glibc 2.34 or later will do, if it has a shell and coreutils for the build.
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
ARG MICROMAMBA_IMAGE=docker.io/mambaorg/micromamba:2

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${BASE_IMAGE} AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY --from=micromamba /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# The settings are those of ./run. Given its prefix too, its compiler cache also serves here.
ARG TOOLCHAIN=/opt/toolchain
ENV CMAKE_PREFIX_PATH=${TOOLCHAIN}
ENV PATH=${CMAKE_PREFIX_PATH}/bin:${PATH} \
    CC=${CMAKE_PREFIX_PATH}/bin/x86_64-conda-linux-gnu-gcc \
    CXX=${CMAKE_PREFIX_PATH}/bin/x86_64-conda-linux-gnu-g++ \
    CCACHE_BASEDIR=/src CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros \
    CCACHE_DEPEND=1 LANG=C.UTF-8
WORKDIR /src

COPY environment.yml ./
RUN sed '/^  # Tests/,$d' environment.yml >/tmp/build.yml \
    && micromamba create --yes --quiet --prefix "$CMAKE_PREFIX_PATH" --file /tmp/build.yml

COPY . ./
ARG CCACHE_DIR=/var/cache/ccache
ARG CARGO_TARGET_DIR=/var/cache/cargo
ARG JOBS
RUN --mount=type=cache,target=/var/cache/ccache --mount=type=cache,target=/var/cache/cargo \
    export CARGO_BUILD_JOBS="${JOBS:-$(nproc)}" \
    && cmake --preset release -DOCTAVO_BUILD_TESTS=OFF \
    && cmake --build build --parallel "$CARGO_BUILD_JOBS" --target octavo \
    && python tools/bundle.py build/octavo /opt/octavo

FROM ${BASE_IMAGE}
COPY --from=build /opt/octavo /opt/octavo
ENV PATH=/opt/octavo/bin:${PATH} OCTAVO_HOST=0.0.0.0
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 8000 8001 8002
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["octavo", "health"]
ENTRYPOINT ["octavo"]
CMD ["serve"]
