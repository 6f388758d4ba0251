"""Two hosts on this machine, joined by one cable and by nothing else. They share its disk, but not Ray's folder."""

import os
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil

from tests.cluster.services import BIN, WEED_OPTIONS
from tests.grids import REPOSITORY, wait_until

ADDRESSES = {"head": "192.0.2.1", "worker": "192.0.2.2"}
MLFLOW = f"{ADDRESSES['head']}:5000"
SPACES = ["--net", "--uts", "--mount", "--pid"]
UNSHARE = ["unshare", *SPACES, "--fork", "--kill-child", "--mount-proc"]
MAKE_BUCKET = """
import os
from pyarrow import fs
fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True).create_dir("idioms")
"""
ASK_MLFLOW = f"import urllib.request; urllib.request.urlopen('http://{MLFLOW}/health')"


def are_allowed():
    devices = ["sh", "-c", "ip link add one type veth peer name other && ip link add switch type bridge"]
    tools = all(map(shutil.which, ["unshare", "nsenter", "ip", "weed"]))
    return tools and subprocess.run([*UNSHARE, *devices], capture_output=True).returncode == 0


class Hosts:
    def __init__(self, folder):
        self.folder, self.machines, self.started = folder, {}, []
        self.ray_folder = TemporaryDirectory()  # Short enough for a socket's path.
        self.environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        self.environment |= {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "HF_HUB_OFFLINE": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_raylet_start_wait_time_s": "300",
            "AWS_ENDPOINT_URL": f"http://{ADDRESSES['head']}:8333",
            "AWS_ACCESS_KEY_ID": "idiomgrid",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "MLFLOW_TRACKING_URI": f"http://{MLFLOW}",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }

    def _init(self, host):
        return psutil.Process(self.machines[host].pid).children()[0].pid

    def launch(self, host, *command, log=None, spaces=SPACES):
        entry = ["nsenter", f"--target={self._init(host)}", *spaces, "env", f"--chdir={REPOSITORY}"]
        home = {"HOME": str(self.folder / host), "HF_HOME": str(self.folder / host / "hub")}
        with (log or self.folder / f"{host}.log").open("a") as output:
            options = {"env": self.environment | home, "stdout": output, "stderr": output, "stdin": subprocess.DEVNULL}
            self.started.append(subprocess.Popen([*entry, *map(str, command)], **options))
        return self.started[-1]

    def run(self, host, *command, **options):
        assert self.launch(host, *command, **options).wait() == 0, (self.folder / f"{host}.log").read_text()

    def _boot(self, host):
        (home := self.folder / host).mkdir(exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # With it, Ray asks no cloud metadata address.
        # As on Debian, a host's own name leads to loopback.
        names = {"localhost": "127.0.0.1"} | ADDRESSES | {host: "127.0.1.1"}
        (home / "hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))
        script = (
            'hostname "$1"; mount --bind "$2/hosts" /etc/hosts; mount -t tmpfs none "$3"; ip link set lo up; echo up'
        )
        command = [
            *UNSHARE,
            "sh",
            "-ec",
            f"{script}; while :; do sleep 600; done",
            "-",
            host,
            home,
            self.ray_folder.name,
        ]
        self.machines[host] = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.machines[host].stdout.readline() == "up\n"

    def _configure(self, host, other):
        self.run(host, "ip", "link", "set", "eth0", "address", f"02:00:00:00:00:0{ADDRESSES[host][-1]}", "up")
        self.run(host, "ip", "address", "add", f"{ADDRESSES[host]}/24", "dev", "eth0")
        self.run(host, "ip", "route", "add", "default", "via", ADDRESSES[other])  # Ray finds its own address by this.

    def _plug_in_worker(self):
        self._boot("worker")
        port, far_end = f"port{secrets.token_hex(2)}", ["name", "eth0", "netns", self._init("worker")]
        self.run("head", "ip", "link", "add", port, "type", "veth", "peer", *far_end, spaces=["--net"])
        self.run("head", "ip", "link", "set", port, "master", "eth0", "up")
        self._configure("worker", "head")

    def _start_ray(self, host, *options):
        own = [f"--node-ip-address={ADDRESSES[host]}", "--num-cpus=1", "--object-store-memory=100000000"]
        self.run(host, "ray", "start", *own, *options)

    def start(self):
        self._boot("head")
        # A switch, so that the head keeps its address and its interface when the worker's cable goes.
        self.run("head", "ip", "link", "add", "eth0", "type", "bridge")
        self._configure("head", "worker")
        self._plug_in_worker()
        (self.folder / "s3").mkdir()
        place = [f"-dir={self.folder / 's3'}", f"-ip={ADDRESSES['head']}"]
        self.s3 = self.launch("head", "weed", "server", "-s3", *place, *WEED_OPTIONS, log=self.folder / "s3.log")
        stores = [f"--backend-store-uri=sqlite:///{self.folder}/mlflow.db", f"--artifacts-destination={self.folder}"]
        listening = [f"--host={ADDRESSES['head']}", f"--allowed-hosts={MLFLOW}", "--workers=1"]
        self.launch("head", "mlflow", "server", *stores, *listening, log=self.folder / "mlflow.log")
        self.start_cluster()
        wait_until(lambda: self.launch("worker", sys.executable, "-c", MAKE_BUCKET).wait() == 0)
        wait_until(lambda: self.launch("worker", sys.executable, "-c", ASK_MLFLOW).wait() == 0)

    def start_cluster(self):
        self._start_ray("head", "--head", "--port=6379", f"--temp-dir={self.ray_folder.name}")
        self._start_ray("worker", f"--address={ADDRESSES['head']}:6379")

    def lose_ray(self):
        """As when the head is lost and the cluster is made anew. S3 and MLflow stand for services elsewhere."""
        self.cut_off_worker()
        # Ray's daemons and all that they started are the orphans of the head's first process.
        for daemon in psutil.Process(self._init("head")).children():
            if daemon.name() != "sleep":
                for process in [*daemon.children(recursive=True), daemon]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
        self._plug_in_worker()

    def cut_off_worker(self):
        """The cable goes first, so that the head is told nothing."""
        self.run("worker", "ip", "link", "set", "eth0", "down")
        self._power_off("worker")

    def replace_worker(self):
        self._plug_in_worker()
        self._start_ray("worker", f"--address={ADDRESSES['head']}:6379")

    def s3_server(self):
        return psutil.Process(self.s3.pid).children()[0]

    def _power_off(self, host):
        """Ends every process of the host."""
        (machine := self.machines.pop(host)).kill()
        machine.communicate()

    def stop(self):
        for host in list(self.machines):
            self._power_off(host)
        for process in self.started:
            process.kill()
            process.wait()
        self.ray_folder.cleanup()
