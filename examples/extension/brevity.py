"""An extension: one request on stdin, one response on stdout."""

import base64
import hashlib
import json
import sys

ANSWER = "sevro.observation.final-message"
SKILL = b"""---
name: brief
description: Answer questions about this repository's settings. Use for any such question.
---
Answer in one short sentence, and name the file that says so.
"""


def describe(params):
    return {
        "extension": {"id": "example.brevity", "version": "1.0.0"},
        "protocols": ["sevro.extension.v1"],
        "requiredCapabilities": [],
        "optionalCapabilities": [],
        "graders": ["example.brevity.short"],
        "taskVerdictPolicies": [],
    }


def resolve(params):
    return {"cases": [{
        "id": "port",
        "prompt": "Which port does this server use?",
        "fixture": {"kind": "inline", "files": {"server.conf": "listen 8417\n"}},
        "checks": [
            {"id": "the-port", "grader": "sevro.regex", "configuration": {"pattern": r"\b8417\b"}},
            {"id": "example.brevity.short", "grader": "example.brevity.short", "configuration": {}},
        ],
        "requiredEvidence": [ANSWER],
        "extensionData": {},
    }]}


def prepare(params):
    folder = ".claude" if params["host"]["id"] == "sevro.host.claude" else ".agents"
    return {
        "artifacts": [{
            "id": "skill",
            "relativePath": folder + "/skills/brief/SKILL.md",
            "contentBase64": base64.b64encode(SKILL).decode(),
            "sha256": hashlib.sha256(SKILL).hexdigest(),
            "gitExclude": True,
        }],
        "requestedInstrumentation": [],
        "extensionData": {},
    }


def evaluate(params):
    answer = next(o for o in params["observations"] if o["id"] == ANSWER)
    words = len(answer["data"]["text"].split())
    return {
        "checks": [{
            "id": "example.brevity.short",
            "status": "passed" if words <= params["configuration"]["maxWords"] else "failed",
            "detail": f"the answer has {words} words",
            "evidenceRefs": [ANSWER],
        }],
        "metrics": [{"id": "example.brevity.words", "value": words, "unit": "words"}],
    }


request = json.load(sys.stdin)
method = {"describe": describe, "resolve": resolve, "prepare": prepare, "evaluate": evaluate}[request["method"]]
result = method(request.pop("params"))
json.dump({**request, "result": result}, sys.stdout)
