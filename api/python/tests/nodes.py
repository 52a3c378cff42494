"""Runs real nodes on free ports of 127.0.0.1, for the tests and the benchmark."""

import os
import re
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
STORES = (ROOT / "deploy/examples/stores.yaml").read_text()
# It only ends a test that would hang.
PATIENCE = 60


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def binary(directory):
    if given := os.environ.get("VARCO_TEST_BINARY"):
        return given
    subprocess.run(["go", "build", "-o", directory / "varco", "./cmd/varco"], cwd=ROOT, check=True)
    return directory / "varco"


class Node:
    def __init__(self, command, log):
        self._binary = command[0]
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith("VARCO_")}
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stderr=output, env=self._environment)
        self._log = log

    def await_ports(self):
        def listening():
            assert self.process.poll() is None, self._log.read_text()
            return re.search(
                r"http=(\S+) grpc=(\S+) peer=\S+ gossip=(\S+)\s", self._log.read_text()
            )

        self.http, self.grpc, self.gossip = eventually(listening).groups()

    def cli(self, *args):
        command = [self._binary, *args, "--addr", self.grpc]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster:
    def __init__(self, binary, directory, policy, names="a", flags=()):
        (directory / "policy.yaml").write_text(policy)
        self.nodes = []
        try:
            for name in names:
                command = [binary, "serve", "--name", name, "--data-dir", directory / name]
                command += ["--policy", directory / "policy.yaml", "--bootstrap", ",".join(names)]
                command += ["--join", ",".join(node.gossip for node in self.nodes)]
                command += [f"--{port}-port=0" for port in ("http", "grpc", "peer", "gossip")]
                # So that a busy machine does not look like an outage.
                command += ["--peer-timeout", "1s", *flags]
                self.nodes.append(Node(command, directory / f"{name}.log"))
                self.nodes[-1].await_ports()
        except BaseException:
            self.close()
            raise
        self.addrs = [node.http for node in self.nodes]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def wait(self, *flags):
        for node in self.nodes:
            node.cli("wait", *flags)
        return self

    def close(self):
        for node in self.nodes:
            node.kill()
