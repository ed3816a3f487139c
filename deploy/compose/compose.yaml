# A whole system on one machine, for trying Walrace out. Its passwords are no secret, so it listens on loopback only.
name: walrace

x-postgres: &postgres
  image: postgres:17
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
  depends_on:
    kafka: {condition: service_started}
    publisher: {condition: service_healthy}
    subscriber: {condition: service_healthy}

services:
  publisher:
    <<: *postgres
    environment: {POSTGRES_PASSWORD: publisher, POSTGRES_DB: shop}
    command: [-c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    volumes: [./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro]

  subscriber:
    <<: *postgres
    environment: {POSTGRES_PASSWORD: subscriber, POSTGRES_DB: shop}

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
    environment:
      KAFKA_BROKERS: kafka:9092
      MONITOR_TOKEN: only-for-trying-it-out
      PUBLISHER_URL: postgres://postgres:publisher@publisher/shop
    ports: [127.0.0.1:9464:9464]

  apply:
    <<: *walrace
    command: [apply]
    environment:
      KAFKA_BROKERS: kafka:9092
      MONITOR_TOKEN: only-for-trying-it-out
      SUBSCRIBER_URL: postgres://postgres:subscriber@subscriber/shop
    ports: [127.0.0.1:9465:9464]
