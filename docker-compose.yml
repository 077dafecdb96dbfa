# Looptower as one service per process. It needs three secrets: see docs/reference/deployment.md.

x-looptower: &looptower
  build:
    context: .
    args:
      APT_PACKAGES: ${APT_PACKAGES:-}
      NPM_PACKAGES: ${NPM_PACKAGES:-}
  restart: unless-stopped
  stop_grace_period: 20s
  environment:
    DATABASE_URL: postgres://looptower:${POSTGRES_PASSWORD:?make one with openssl rand -hex 32}@postgres:5432/looptower
    BROKER_URL: redis://:${REDIS_PASSWORD:?make one with openssl rand -hex 32}@redis:6379/0
    LOOPTOWER_KEY: ${LOOPTOWER_KEY:?make one with openssl rand -hex 32}
    LOOPTOWER_ALLOWED_HOSTS: ${LOOPTOWER_ALLOWED_HOSTS:-}
    LOOPTOWER_URL: ${LOOPTOWER_URL:-}
    LOOPTOWER_NOTIFY: ${LOOPTOWER_NOTIFY:-}
    LOOPTOWER_OIDC_ISSUER: ${LOOPTOWER_OIDC_ISSUER:-}
    LOOPTOWER_OIDC_CLIENT_ID: ${LOOPTOWER_OIDC_CLIENT_ID:-}
    LOOPTOWER_OIDC_CLIENT_SECRET: ${LOOPTOWER_OIDC_CLIENT_SECRET:-}
    LOOPTOWER_OIDC_DOMAINS: ${LOOPTOWER_OIDC_DOMAINS:-}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *looptower
  # Bubblewrap makes a user namespace and mounts its own /proc, which Docker's defaults forbid.
  security_opt:
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined

x-checked: &checked
  interval: 15s
  timeout: 10s
  retries: 3
  start_period: 60s

services:
  postgres:
    image: postgres:15
    command: [postgres, -c, max_connections=200]
    restart: unless-stopped
    environment:
      POSTGRES_USER: looptower
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 32}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checked
      interval: 3s
      # Over TCP, because the server that sets up a new database listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, looptower]

  redis:
    image: redis:7.2
    # Messages are only nudges, so nothing is saved.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?make one with openssl rand -hex 32}"]
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?make one with openssl rand -hex 32}
    healthcheck:
      <<: *checked
      interval: 3s
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  web:
    <<: *looptower
    command: [looptower, web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["web:/home/looptower"]
    healthcheck:
      <<: *checked
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8000/healthz"]

  beat:
    <<: *looptower
    command: [looptower, beat]
    volumes: ["beat:/home/looptower"]
    healthcheck:
      <<: *checked
      test: [CMD, looptower, health, beat]

  # A volume is a host. For another worker, copy one of these with a new volume: replicas would share theirs.
  execute:
    <<: *worker
    command: [looptower, worker, --role, execute]
    volumes: ["execute:/home/looptower"]
    healthcheck:
      <<: *checked
      test: [CMD, looptower, health, execute]

  verify:
    <<: *worker
    command: [looptower, worker, --role, verify]
    volumes: ["verify:/home/looptower"]
    healthcheck:
      <<: *checked
      test: [CMD, looptower, health, verify]

volumes:
  postgres:
  web:
  beat:
  execute:
  verify:
