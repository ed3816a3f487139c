# shellcheck shell=bash
# One Apache Kafka node, both broker and KRaft controller.

kafka_prepare() {
  java_prepare
  if [[ -n ${KAFKA_HOME:-} ]]; then
    compgen -G "$KAFKA_HOME/libs/kafka_*.jar" >/dev/null ||
      die "KAFKA_HOME=$KAFKA_HOME does not hold libs/kafka_*.jar"
    KAFKA_JARS=$(realpath "$KAFKA_HOME/libs")
  elif [[ -d $STACK_DIR/kafka-jars ]]; then
    KAFKA_JARS=$(realpath "$STACK_DIR/kafka-jars")
  else
    KAFKA_JARS=$(maven_jars kafka "or set KAFKA_HOME to an unpacked Apache Kafka 4")
  fi
  # A restart must use the same release, whether or not its caller has KAFKA_HOME.
  ln -sfn "$KAFKA_JARS" "$STACK_DIR/kafka-jars"
}

kafka_start() {
  BROKER=$(kafka_pid) && return
  say "Starting Kafka"
  claim_port kafka
  claim_port kafka-secure
  claim_port kafka-certified
  claim_port kafka-controller
  kafka_launch
}

kafka_await() {
  await_start Kafka "$BROKER" "$STACK_DIR/kafka.log" \
    grep -q 'Kafka Server started' "$STACK_DIR/kafka.log"
}

kafka_env() {
  echo "KAFKA_BROKERS=127.0.0.1:$(port_of kafka)"
  echo "KAFKA_SECURE_BROKERS=127.0.0.1:$(port_of kafka-secure)"
  echo "KAFKA_CERTIFIED_BROKERS=127.0.0.1:$(port_of kafka-certified)"
}

kafka_is_running() {
  kafka_pid >/dev/null
}

kafka_discard() {
  kafka_stop KILL
}

# kafka_stop SIGNAL
kafka_stop() {
  local pid
  if pid=$(kafka_pid); then end_process "$pid" "$1"; fi
}

# Clients are waiting at the old address, so unlike kafka_start this never moves to another port.
kafka_resume() {
  if ! BROKER=$(kafka_pid); then
    kafka_prepare
    kafka_launch
  fi
  kafka_await
}

# kafka_run TOOL ARGUMENT...: Maven has the classes, but not the scripts that start them.
kafka_run() {
  local level=warn main address=(--bootstrap-server "127.0.0.1:$(port_of kafka)")
  case $1 in
    kafka-acls.sh) main=(org.apache.kafka.tools.AclCommand "${address[@]}") ;;
    kafka-configs.sh) main=(org.apache.kafka.tools.ConfigCommand "${address[@]}") ;;
    kafka-consumer-groups.sh) main=(org.apache.kafka.tools.consumer.group.ConsumerGroupCommand "${address[@]}") ;;
    kafka-storage.sh) main=(kafka.tools.StorageTool) ;;
    kafka-server-start.sh) main=(kafka.Kafka) level=info ;;
    *) die "$1 is not one of the tools that kafka-run knows" ;;
  esac
  java_prepare
  exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx1g -cp "$STACK_DIR/kafka-jars/*" -Djava.net.preferIPv4Stack=true \
    -Dorg.slf4j.simpleLogger.defaultLogLevel=$level -Dlog4j2.level=$level "${main[@]}" "${@:2}"
}

kafka_pid() {
  own_pid "$STACK_DIR/kafka.pid" java "$STACK_DIR/kafka.properties"
}

kafka_launch() {
  local config=$STACK_DIR/kafka.properties keys=file://$STACK_DIR/tls/issuer.json listeners controller java
  controller=127.0.0.1:$(port_of kafka-controller)
  listeners=PLAINTEXT://127.0.0.1:$(port_of kafka),SASL_SSL://127.0.0.1:$(port_of kafka-secure)
  listeners+=,SSL://127.0.0.1:$(port_of kafka-certified),CONTROLLER://$controller
  cat "$HERE/kafka.properties" - >"$config" <<EOF

listeners=$listeners
advertised.listeners=$listeners
controller.quorum.voters=1@$controller
log.dirs=$STACK_DIR/kafka
ssl.keystore.location=$STACK_DIR/tls/server.pem
ssl.truststore.location=$STACK_DIR/tls/ca.crt
listener.name.sasl_ssl.sasl.oauthbearer.jwks.endpoint.url=$keys
EOF
  # Jars from Maven log through slf4j-simple, and a Kafka distribution through Log4j.
  java=(java -cp "$KAFKA_JARS/*" -Djava.net.preferIPv4Stack=true -Dlog4j2.level=INFO
    "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=$keys"
    -Dorg.slf4j.simpleLogger.showDateTime=true
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS"
    -Dorg.slf4j.simpleLogger.showShortLogName=true)

  if [[ ! -e $STACK_DIR/kafka/meta.properties ]]; then
    install -d -m 700 "$STACK_DIR/kafka"
    "${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format --config "$config" \
      --cluster-id "$(kafka_cluster_id)" >"$STACK_DIR/kafka.log" 2>&1 ||
      die_with_log "formatting Kafka's storage failed" "$STACK_DIR/kafka.log"
  fi
  detach "$STACK_DIR/kafka.log" "${java[@]}" -Xms256m -Xmx1g -XX:+UseG1GC -XX:MaxGCPauseMillis=20 \
    kafka.Kafka "$config"
  BROKER=$!
  echo "$BROKER" >"$STACK_DIR/kafka.pid"
}

# Sixteen bytes in URL-safe base64, without the dash that would read as an option.
kafka_cluster_id() {
  head -c 16 /dev/urandom | base64 | tr '+/' '__' | tr -d '='
}
