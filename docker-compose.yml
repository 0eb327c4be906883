name: kody

x-kody: &kody
  build: .
  restart: unless-stopped
  env_file:
    - path: .env
      required: false
  # These win over .env, where they would describe the host.
  environment:
    HOST: 0.0.0.0
    PORT: 3000
    REDIS_URL: redis://redis:6379
    KODY_DATA_DIR: /data
    KODY_SETTINGS_DIR: /data/settings
  cap_drop: [ALL]
  stop_grace_period: 15s
  # Not /readyz: Kody is healthy, though not ready, while it waits to be set up.
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:3000/healthz').then((answer) => process.exit(answer.ok ? 0 : 1))"]
    interval: 10s
    timeout: 5s
    start_period: 30s
  depends_on:
    redis:
      condition: service_healthy

services:
  web:
    <<: *kody
    command: [serve, --role, web]
    # Kody speaks plain HTTP. Put a proxy with TLS in front before you open this port to others.
    ports: ["127.0.0.1:3000:3000"]
    volumes: [settings:/data/settings]
    security_opt: [no-new-privileges:true]

  worker:
    <<: *kody
    command: [serve, --role, worker]
    volumes: [data:/data, settings:/data/settings]
    # What bubblewrap needs. It needs no capability, no device and no --privileged.
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined # Docker's filter refuses new user namespaces
      - apparmor=unconfined # Docker's profile refuses mounts inside them
      - systempaths=unconfined # a sandbox cannot mount its own /proc while parts of the container's are masked

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    # A command counts as received only once it is on the disk.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --save, ""]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      start_period: 60s

volumes:
  settings:
  data:
  redis:
