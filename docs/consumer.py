#!/usr/bin/env python3
"""Prints a publication's row changes and logical messages as JSON, one whole transaction to a line.

A "Doubt" says that a table's rows may have changed with no record of it, so a copy of that table needs to be made again.

Usage: consumer.py BROKERS TOPIC schemas/event.avsc
The later versions of the schema are read from beside that file.
Needs: pip install confluent-kafka fastavro
"""

import io
import json
import math
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastavro
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition
from fastavro.schema import fingerprint, load_schema, to_parsing_canonical_form

Event = dict[str, Any]
PRINTED = ("Change", "Truncate", "Message", "Doubt", "Removed")


def records(brokers: str, topic: str) -> Iterator[bytes]:
    consumer = Consumer({
        "bootstrap.servers": brokers,
        "group.id": f"{topic}.example",
        "isolation.level": "read_committed",
        "auto.offset.reset": "error",
        "enable.auto.commit": False,
    })  # fmt: skip
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    while True:
        if (message := consumer.poll(1)) is not None:
            if message.error():
                raise KafkaException(message.error())
            yield message.value() or b""


def marker(schema: Any) -> bytes:
    return b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


def events(values: Iterator[bytes], schemas: dict[bytes, Any]) -> Iterator[Event]:
    """Checks that no record is missing, and joins fragments."""

    def decode(value: bytes) -> Event:
        if (schema := schemas.get(value[:10])) is None:
            sys.exit("a record was written with a schema that is not among the files")
        event: Any = fastavro.schemaless_reader(io.BytesIO(value[10:]), schema, None, return_record_name=True)
        kind, body = event["body"]
        return {**event, "kind": kind.removeprefix("walrace."), "body": body}

    expected, pieces = None, bytearray()
    for event in map(decode, values):
        if expected not in (None, (event["generation"], event["sequence"])):
            sys.exit(f"the log's history breaks before record {event['sequence']}")
        expected = (event["generation"], event["sequence"] + 1)
        if event["kind"] != "Fragment":
            yield event
        elif event["body"]["start"] == len(pieces):
            pieces += event["body"]["data"]
            if len(pieces) == event["body"]["size"]:
                if zlib.crc32(pieces) != event["body"]["crc32"]:
                    sys.exit(f"record {event['sequence']} is damaged")
                yield decode(bytes(pieces)) | {"sequence": event["sequence"]}
                pieces.clear()


def transactions(log: Iterator[Event]) -> Iterator[list[Event]]:
    """Leaves out what capture took back, and a first transaction whose start retention may have removed."""
    pending: list[Event] = []
    whole = False
    for event in log:
        # Version 1 has no "first".
        whole = whole or event.get("first") or event["sequence"] == 0
        pending.append(event)
        if event["kind"] == "Abandon":
            pending.clear()
        if event["last"]:
            if whole:
                yield pending
            pending, whole = [], True


def plain(value: Any) -> Any:
    """JSON has no bytes, and no numbers that are not finite. They become hex digits, and PostgreSQL's words."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value.hex() if isinstance(value, bytes) else value


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    brokers, topic, path = sys.argv[1:]
    schemas = [load_schema(str(file)) for file in (path, *Path(path).parent.glob("event.v*.avsc"))]
    for transaction in transactions(events(records(brokers, topic), {marker(it): it for it in schemas})):
        changes = [{event["kind"]: event["body"]} for event in transaction if event["kind"] in PRINTED]
        if changes:
            print(json.dumps({"lsn": transaction[0]["lsn"], "changes": plain(changes)}), flush=True)


if __name__ == "__main__":
    main()
