# Two replicas behind nginx, with their journal in PostgreSQL. Set RECPFN_TOKEN and POSTGRES_PASSWORD, then:
#   docker compose run --rm --no-deps -v "$PWD/export:/export:ro" one fit /export/events.csv -o /data/shop
#   docker compose up
x-replica: &replica
  build: { context: .., dockerfile: deploy/Dockerfile }
  environment:
    RECPFN_TOKEN: ${RECPFN_TOKEN:?}
    RECPFN_STORE: postgresql://recpfn@postgres/recpfn
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
  volumes: ["folder:/data"]
  depends_on: { postgres: { condition: service_healthy } }
  stop_grace_period: 30s
  restart: unless-stopped

services:
  one: *replica
  two: *replica
  postgres:
    image: postgres:17
    environment: { POSTGRES_USER: recpfn, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}" }
    volumes: ["journal:/var/lib/postgresql/data"]
    healthcheck: { test: [CMD, pg_isready, -h, localhost, -U, recpfn], interval: 2s }
    restart: unless-stopped
  nginx:
    image: nginx:stable
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on: [one, two]
    restart: unless-stopped

volumes: { folder: {}, journal: {} }
