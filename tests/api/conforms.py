"""Usage: conforms.py OPENAPI EXCHANGES

Checks that the document is valid, that each exchange fits it, and that each of its operations has succeeded once.
"""

import json
import re
import sys
from pathlib import Path

from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

document, exchanges = (json.loads(Path(path).read_text()) for path in sys.argv[1:])
validate(document)


def closed(node):
    """The document leaves room for later fields, but must have all of today's."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: closed(value) for key, value in node.items()}
    return {**node, "unevaluatedProperties": False} if "schema" not in node and is_whole(node) else node


def is_whole(node):
    extends = "$ref" in node and "/schemas/" in node["$ref"] and not node["$ref"].endswith("Fields")
    return extends or ("properties" in node and "title" not in node)


def check(value, message):
    if "$ref" in message:
        message = document["components"]["responses"][message["$ref"].split("/")[-1]]
    schema = {**message["content"]["application/json"]["schema"], "components": document["components"]}
    Draft202012Validator(closed(schema)).validate(value)


untried = {(method, path) for path, item in document["paths"].items() for method in item if method != "parameters"}
for exchange in exchanges:
    method, asked = exchange["action"].lower().split("?")[0].split(" ")
    (path,) = (path for path in document["paths"] if re.fullmatch(path.replace("{name}", "[^/]+"), asked))
    operation = document["paths"][path][method]
    if exchange["request"] is not None:
        check(exchange["request"], operation["requestBody"])
    responses = operation["responses"]
    check(exchange["body"], responses[str(exchange["status"])] if exchange["status"] < 400 else responses["default"])
    if exchange["status"] < 400:
        untried.discard((method, path))
assert not untried, f"never succeeded: {untried}"
