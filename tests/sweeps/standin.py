"""A stand-in for wandb's server on 127.0.0.1: enough for the real `wandb sweep`, both agents and `wandb.init`.

It is not the hosted service. Its answers are shaped after what the client reads.
"""

import gzip
import itertools
import json
import os
import re
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

PROJECT = {"id": "P", "name": "p", "entity": {"id": "E", "name": "e"}}


@dataclass
class Run:
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    internal: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)
    exit_code: int | None = None


def grid(parameters):
    """A distribution is tried at its two ends."""

    def axis(spec):
        if "parameters" in spec:
            return grid(spec["parameters"])
        return [spec["value"]] if "value" in spec else spec.get("values") or [spec["min"], spec["max"]]

    return [dict(zip(parameters, point, strict=True)) for point in itertools.product(*map(axis, parameters.values()))]


class StandIn(ThreadingHTTPServer):
    """`trials` replaces the sweep's grid. `stops` maps the runs to stop to who stops them: "agent" or "page"."""

    daemon_threads = True

    def __init__(self, trials=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.uploads, self.artifacts, self.requests = defaultdict(Run), {}, [], 0
        self.trials, self.stops, self.sweep, self.issued = trials, {}, "", 0
        self.answering = threading.Event()  # while it is clear, requests hang
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exception):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # wandb resets idle connections as it exits
            super().handle_error(request, client_address)

    def env(self, home):
        """A whole environment, with no inherited settings, keys or proxies. These keep wandb off other addresses."""
        windows = {name: os.environ[name] for name in ("SYSTEMROOT", "TEMP", "KMP_AFFINITY") if name in os.environ}
        return windows | {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]),
            **dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(home)),
            "USERNAME": "e",
            "PYTHONDONTWRITEBYTECODE": "1",
            "WANDB_BASE_URL": self.url,
            "WANDB_API_KEY": "0" * 40,
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_ENTITY": "e",
            "WANDB_PROJECT": "p",
            "WANDB_DIR": str(home),
            "WANDB_X_DISABLE_STATS": "true",
            "WANDB_X_DISABLE_META": "true",
            "WANDB_X_DISABLE_MACHINE_INFO": "true",
            "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": self.url,  # the default is a link-local metadata address
        }

    def graphql(self, operation, given):
        match operation:
            case "Viewer":
                names = dict.fromkeys(("entity", "username", "name"), "e")
                lists = {"teams": {"edges": []}, "apiKeys": {"edges": []}}
                rest = {"id": "U", "email": "e@example.invalid", "admin": False, "flags": "{}", "deletedAt": None}
                return {"viewer": names | lists | rest}
            case "ServerFeaturesQuery":
                return {"serverInfo": {"features": []}}
            case "UpsertSweep":
                self.sweep = given["config"]
                self.trials = list(self.trials or grid(yaml.safe_load(self.sweep)["parameters"]))
                return {"upsertSweep": {"sweep": {"name": "s1", "project": PROJECT}, "configValidationWarnings": []}}
            case "SweepWithRuns" | "GetSweep":
                sweep = {"id": "S", "name": "s1", "state": "RUNNING", "config": self.sweep, "runs": {"edges": []}}
                return {"project": {"sweep": sweep}}
            case "CreateAgent":
                return {"createAgent": {"agent": {"id": "A"}}}
            case "Heartbeat":
                commands = self._commands(json.loads(given["runState"]))
                return {"agentHeartbeat": {"agent": {"id": "A"}, "commands": json.dumps(commands)}}
            case "UpsertBucket":
                return {"upsertBucket": {"inserted": True, "bucket": self._upsert(given)}}
            case "RunResumeStatus":
                return {"model": PROJECT | {"bucket": self._resume_status(given["name"])}}
            case "CreateRunFiles":
                files = [{"name": name, "uploadUrl": f"{self.url}/upload/{name}"} for name in given["files"]]
                return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}
        return self._artifact_call(operation, given)

    def _artifact_call(self, operation, given):
        def upload(name):
            return {"id": "F", "uploadUrl": f"{self.url}/upload/{name}", "uploadHeaders": [], "artifact": {"id": "R"}}

        match operation:
            case "ArtifactType":
                return {"project": {"artifact": None}}
            case "CreateArtifact":
                self.artifacts.append(given["input"])
                return {"createArtifact": {"artifact": {"id": "R", "state": "PENDING", "artifactSequence": {}}}}
            case "CreateArtifactManifest" | "UpdateArtifactManifest":
                return {operation[0].lower() + operation[1:]: {"artifactManifest": {"id": "M", "file": upload("list")}}}
            case "CreateArtifactFiles":
                edges = [{"node": upload(file["name"])} for file in given["input"]["artifactFiles"]]
                return {"createArtifactFiles": {"files": {"edges": edges}}}
        return {}

    def _commands(self, alive):
        if alive:
            return [{"type": "stop", "run_id": name} for name in alive if self.is_to_stop(name, "agent")]
        if not self.trials:
            return [{"type": "exit"}]
        self.issued += 1
        args = {key: {"value": value} for key, value in self.trials.pop(0).items()}
        program = yaml.safe_load(self.sweep).get("program")
        return [{"type": "run", "run_id": f"r{self.issued}", "program": program, "args": args}]

    def is_to_stop(self, name, by):
        return self.stops.get(name) == by

    def _upsert(self, given):
        name = given.get("name") or given["id"]
        run = self.runs[name]
        run.fields |= {key: value for key, value in given.items() if value}
        if given.get("config"):
            run.config = {key: entry["value"] for key, entry in json.loads(given["config"]).items()}
            run.internal = run.config.pop("_wandb", {})
        names = dict.fromkeys(("id", "name", "displayName"), name)
        return names | {"config": given.get("config"), "sweepName": given.get("sweep"), "project": PROJECT}

    def _resume_status(self, name):
        if name not in self.runs:
            return None
        run = self.runs[name]
        return dict.fromkeys(("id", "name", "displayName"), name) | {
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.history),
            "logLineCount": 0,
            "eventsLineCount": 0,
            "historyTail": json.dumps([json.dumps(record) for record in run.history[-1:]]),
            "eventsTail": "[]",
            "config": run.fields["config"],
            "tags": [],
            "wandbConfig": '{"t": {}}',
        }

    def file_stream(self, name, sent):
        run, files = self.runs[name], sent.get("files") or {}
        if history := files.get("wandb-history.jsonl"):
            run.history[history["offset"] :] = map(json.loads, history["content"])
        for line in files.get("wandb-summary.json", {}).get("content", []):
            run.summary = json.loads(line)
        if sent.get("complete"):
            run.exit_code = sent.get("exitcode", 0)
        return {"exitcode": None, "limits": {}, "stopped": self.is_to_stop(name, "page")}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def answer(self):
        server, reply = self.server, {}
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        server.requests += 1
        server.answering.wait()
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        if self.path == "/graphql":
            query = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", query["query"])[1]
            reply = {"data": server.graphql(operation, query.get("variables") or {})}
        elif self.path.endswith("/file_stream"):
            reply = server.file_stream(self.path.split("/")[-2], json.loads(body))
        elif self.path.startswith("/upload/"):
            server.uploads[self.path.removeprefix("/upload/")] = body
        content = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer
