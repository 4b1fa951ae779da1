# `docker compose up` runs both services on one workspace. Librarians need only `docker compose up prefect`.
x-service: &service
  build: .
  image: archivesift
  init: true
  restart: unless-stopped
  stop_grace_period: 1m
  volumes:
    - workspace:/workspace

x-healthcheck: &healthcheck
  interval: 30s
  timeout: 10s
  start_period: 3m

services:
  prefect:
    <<: *service
    command: [up, --host, 0.0.0.0]
    environment:
      ARCHIVESIFT_REVIEW_TOKEN: ${ARCHIVESIFT_REVIEW_TOKEN:?Choose a secret that reviewers will sign in with.}
    ports:
      - 127.0.0.1:4200:4200 # Prefect's UI. `docker compose logs prefect` shows its password.
      - 127.0.0.1:8420:8420 # The review page. Put an HTTPS proxy in front of it to share it.
    healthcheck:
      <<: *healthcheck
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:4200/api/health"]

  aggregator:
    <<: *service
    # Set ARCHIVESIFT_ARCHIVES to `public`, or to the path of your own list inside the volume.
    command: [serve, --host, 0.0.0.0, --archives, "${ARCHIVESIFT_ARCHIVES:-/workspace/archives.json}"]
    environment:
      ARCHIVESIFT_CONTACT: ${ARCHIVESIFT_CONTACT:-}
    ports:
      - 1208:1208
    healthcheck:
      <<: *healthcheck
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:1208/health"]

volumes:
  workspace:
