"""Prints a topic's records as Confluent's deserializer reads them, spelt as Connect's JSON would be."""

import base64
import decimal
import json
import math
import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


def spell(value):
    if isinstance(value, dict):
        return {name: spell(member) for name, member in value.items()}
    if isinstance(value, list):
        return [spell(item) for item in value]
    if isinstance(value, decimal.Decimal):
        sign, digits, _ = value.as_tuple()
        units = int("".join(map(str, digits))) * (-1 if sign else 1)
        return spell(units.to_bytes((units + (units < 0)).bit_length() // 8 + 1, "big", signed=True))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


brokers, registry, topic, count = sys.argv[1:]
deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry}))
consumer = Consumer({"bootstrap.servers": brokers, "group.id": f"{topic}.test", "enable.auto.commit": False})
consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
for message in consumer.consume(int(count), 60):
    parts = [(message.key(), MessageField.KEY), (message.value(), MessageField.VALUE)]
    print(json.dumps([spell(deserialize(data, SerializationContext(topic, field))) for data, field in parts]))
