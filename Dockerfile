# One image runs both services of compose.yaml. It needs a Debian base with Python 3.14.
ARG BASE=python:3.14-slim

FROM ${BASE} AS build
COPY . /source
RUN python3.14 -m venv /opt/archivesift \
    && /opt/archivesift/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[s3]'

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libgomp1 tesseract-ocr \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 archivesift \
    && install -d -o archivesift -g archivesift /workspace
COPY --from=build /opt/archivesift /opt/archivesift
ENV PATH=/opt/archivesift/bin:/usr/bin:/bin ARCHIVESIFT_WORKSPACE=/workspace
USER archivesift
WORKDIR /workspace
VOLUME /workspace
ENTRYPOINT ["archivesift"]
CMD ["--help"]
