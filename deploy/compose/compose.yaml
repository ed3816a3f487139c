# A whole system on one machine, for trying Walrace out. Its passwords are no secret, so it listens on loopback only.
name: walrace

x-postgres: &postgres
  image: postgres:17
  environment: {POSTGRES_PASSWORD: walrace, POSTGRES_DB: shop}
  healthcheck:
    # While it runs its first scripts, the server listens only on its Unix socket.
    test: [CMD, pg_isready, --host, 127.0.0.1]
    interval: 2s
    retries: 30

x-walrace: &walrace
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  stop_grace_period: 30s
  volumes: [./walrace.toml:/etc/walrace/walrace.toml:ro]
  environment:
    KAFKA_BROKERS: kafka:9092
    PUBLISHER_URL: postgres://postgres:walrace@publisher/shop
    SUBSCRIBER_URL: postgres://postgres:walrace@subscriber/shop
  depends_on:
    kafka: {condition: service_started}
    publisher: {condition: service_healthy}
    subscriber: {condition: service_healthy}

services:
  publisher:
    <<: *postgres
    command: [-c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    volumes: [./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro]

  subscriber: *postgres

  kafka:
    image: apache/kafka:4.1.0
    # For clients on this machine, which find the tables in topics such as walrace.public.customers.
    ports: [127.0.0.1:9094:9094]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,HOST://:9094,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  capture:
    <<: *walrace
    command: [capture]
    ports: [127.0.0.1:9464:9464]

  apply:
    <<: *walrace
    command: [apply]
    ports: [127.0.0.1:9465:9464]
