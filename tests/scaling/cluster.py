"""A real Ray cluster of two nodes with one CPU each, in network namespaces that have no route out.

The far node sees an empty folder where the head has the user's project. Each node is also a process namespace whose
first process waits on a pipe from the test, so that nothing outlives the test, however it ends.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).parent
HEAD_IP, FAR_IP = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD_IP}:6379"
_RAY_START = [sys.executable, "-m", "ray.scripts.scripts", "start", "--num-cpus=1", "--object-store-memory=200000000"]
_UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


class NoNamespaces(Exception):
    pass


class Finished(NamedTuple):
    status: int
    out: str
    err: str


class Node:
    def __init__(self, name, environ, launcher):
        self.environ = environ | {"NODE_NAME": name}
        command = [*launcher, "sh", "-c", "ip link set lo up && echo ready && exec cat"]
        self._holder = psutil.Popen(command, stderr=subprocess.PIPE, **_PIPES)
        if not self._holder.stdout.readline():
            raise NoNamespaces(self._holder.communicate()[1].strip())
        self.pid = self._holder.children()[0].pid

    def entering(self, *namespaces):
        return ["nsenter", f"--target={self.pid}", "--user", "--preserve-credentials", *namespaces]

    def ip(self, words):
        done = subprocess.run([*self.entering("--net"), "ip", *words.split()], capture_output=True, text=True)
        if done.returncode:
            raise NoNamespaces(done.stderr.strip())
        return done.stdout

    def popen(self, command, cwd="/", **options):
        inside = [*self.entering("--net", "--mount", "--pid"), "env", "-C", cwd, *command]
        return psutil.Popen(list(map(str, inside)), env=self.environ, **options)

    def run(self, *command):
        with tempfile.TemporaryFile("w+") as log:  # not a pipe, which Ray's daemons would hold open
            status = self.popen(command, stdout=log, stderr=log).wait(150)
            log.seek(0)
            assert status == 0, log.read()

    def end(self):
        if not self._holder.stdin.closed:
            self._holder.communicate(timeout=30)


class Cluster(ExitStack):
    def build(self):
        if missing := [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]:
            raise NoNamespaces(f"{', '.join(missing)} not found")
        base = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="a3c")))  # short: it holds Unix sockets
        disk, self.witness = base / "d", base / "witness"
        self.project = disk / "project"
        shutil.copytree(HERE / "project", self.project)
        self.witness.mkdir()
        # With this file Ray does not ask the cloud providers' metadata addresses where it is.
        (disk / "ray_bootstrap_config.yaml").write_text("{}")
        environ = {
            **{name: os.environ[name] for name in os.environ if name == "PATH" or name.startswith("OPENBLAS")},
            **dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(disk)),
            "WITNESS": str(self.witness),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_timeout_ms": "2000",
            "RAY_health_check_failure_threshold": "3",
        }
        self.head = head = Node("head", environ, [*_UNSHARE, "--map-root-user"])
        self.callback(head.end)
        self.far = far = Node("far", environ, [*head.entering(), *_UNSHARE])
        self.callback(far.end)
        head.ip(f"link add name wire type veth peer name wire netns {far.pid}")
        for node, address in ((head, HEAD_IP), (far, FAR_IP)):
            node.ip(f"address add {address}/30 dev wire")
            node.ip("link set wire up")
            assert not node.ip("route show default")
        far.run("mount", "-t", "tmpfs", "tmpfs", disk)
        far.run("test", "!", "-e", self.project)
        self._shell = head.popen([sys.executable, "-P", HERE / "shell.py"], self.project, **_PIPES)
        self.callback(self._shell.stdin.close)
        head.run(*_RAY_START, "--head", f"--node-ip-address={HEAD_IP}", "--include-dashboard=false")
        far.run(*_RAY_START, f"--address={ADDRESS}", f"--node-ip-address={FAR_IP}")

    def begin(self, *words, faults=""):
        """Start an `a3c` command on the head node, in the project's folder."""
        for file in self.witness.iterdir():
            file.unlink()
        self.witness.with_name("faults").write_text(faults)
        print(json.dumps(list(map(str, words))), file=self._shell.stdin, flush=True)

    def finish(self):
        return Finished(*json.loads(self._shell.stdout.readline()))

    def a3c(self, *words, faults=""):
        self.begin(*words, faults=faults)
        return self.finish()

    def signal_command(self, number):
        self._shell.children()[0].send_signal(number)

    def command_children(self):
        return self._shell.children()[0].children(recursive=True)

    def lose_far_node(self):
        """As in a power cut, the head is told nothing."""
        self.far.ip("link set wire down")
        self.far.end()
