"""Network namespaces as machines, joined by a cable that can be cut."""

import ctypes
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

ADDRESSES = {"edge": "10.77.0.1", "gpu": "10.77.0.2"}


class Network:
    def __init__(self):
        self._prefix = f"framewire-{secrets.token_hex(4)}-"

    def on(self, machine):
        """What to put before a command."""
        return ["ip", "netns", "exec", self._prefix + machine]

    @contextmanager
    def inside(self, machine):
        """This thread, and the processes that it starts, use that machine's network."""
        enter = ctypes.CDLL(None).setns
        with (
            Path("/proc/thread-self/ns/net").open() as home,
            Path("/run/netns", self.on(machine)[-1]).open() as there,
        ):
            assert enter(there.fileno(), 0) == 0
            try:
                yield
            finally:
                enter(home.fileno(), 0)

    def partition(self):
        """Packets vanish, as when a switch fails: no connection is closed or refused."""
        rules = "table inet cut { chain in { type filter hook input priority 0; iifname cable drop; }; }"
        for machine in ADDRESSES:
            self._run(machine, "nft", rules)

    def heal(self):
        for machine in ADDRESSES:
            self._run(machine, "nft", "flush ruleset")

    def bytes_sent(self, machine):
        return int(self._run(machine, "cat", "/sys/class/net/cable/statistics/tx_bytes"))

    def _run(self, machine, *command):
        return subprocess.run([*self.on(machine), *command], check=True, stdout=subprocess.PIPE).stdout


@contextmanager
def network():
    if os.geteuid() or not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("network namespaces need root, iproute2 and nftables")
    made = Network()
    edge, gpu = (made.on(machine)[-1] for machine in ADDRESSES)
    try:
        for name in edge, gpu:
            subprocess.run(["ip", "netns", "add", name], check=True)
        made._run("edge", "ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", gpu)
        for machine, address in ADDRESSES.items():
            made._run(machine, "ip", "address", "add", f"{address}/24", "dev", "cable")
            for device in "cable", "lo":
                made._run(machine, "ip", "link", "set", device, "up")
        yield made
    finally:
        for name in edge, gpu:
            subprocess.run(["ip", "netns", "delete", name], check=False)
