# Prefect on PostgreSQL, with a worker for each pool. Copy env.example to .env first.
name: facemill

x-facemill: &facemill
  image: facemill-cpu
  build: &build
    context: ..
    dockerfile: docker/Dockerfile
    target: cpu
  user: "${FACEMILL_USER:-1000:1000}"
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-client: &client
  <<: *facemill
  environment:
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: "admin:${PREFECT_PASSWORD:?set it in docker/.env}"
    # For a dataset at s3://. Each is passed on only if it is set.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:
    # For a mirror of the Hugging Face Hub.
    HF_ENDPOINT:
  volumes:
    - type: bind
      source: "${FACEMILL_DATA:?set it in docker/.env}"
      target: /data
  depends_on:
    deploy:
      condition: service_completed_successfully

services:
  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?set it in docker/.env}"
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=prefect]
      interval: 5s
      retries: 24

  prefect:
    <<: *facemill
    command: [prefect, server, start, --host=0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: "${POSTGRES_PASSWORD:?set it in docker/.env}"
      PREFECT_SERVER_API_AUTH_STRING: "admin:${PREFECT_PASSWORD:?set it in docker/.env}"
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
    ports: ["127.0.0.1:4200:4200"]
    networks: [default, database]
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 24

  # Creates both pools and every deployment from the facemill.toml in the data folder, then ends.
  deploy:
    <<: *client
    command: [facemill, deploy]
    restart: "no"
    depends_on:
      prefect:
        condition: service_healthy

  cpu-worker:
    <<: *client

  gpu-worker:
    <<: *client
    image: facemill-cuda
    build:
      <<: *build
      target: cuda
    profiles: [gpu]
    shm_size: 8gb  # loaders hand batches over through shared memory
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

networks:
  database:
    internal: true

volumes:
  postgres:
