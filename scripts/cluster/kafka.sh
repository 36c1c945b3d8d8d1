# One Kafka broker that is its own controller, for cluster.sh.

start_kafka() {
  local jars java
  jars=$(fetched_jars kafka)
  java=(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx512m -Djava.net.preferIPv4Stack=true -cp "$jars/lib/*")
  KAFKA_BOOTSTRAP_SERVERS=127.0.0.1:$(port 7)
  share KAFKA_BOOTSTRAP_SERVERS
  if [[ ! -f $state/kafka/meta.properties ]]; then
    cat >"$state/kafka.properties" <<END
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://$KAFKA_BOOTSTRAP_SERVERS,CONTROLLER://127.0.0.1:$(port 8)
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$(port 8)
log.dirs=$state/kafka
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
END
    quietly "${java[@]}" kafka.tools.StorageTool format --config "$state/kafka.properties" --cluster-id fewlabelTrialClusterAA
  fi
  daemon kafka "${java[@]}" kafka.Kafka "$state/kafka.properties"
}

await_kafka() {
  until_ready bash -c ": </dev/tcp/127.0.0.1/$(port 7)"
}
