"""A cluster on this machine: a head without CPUs, worker nodes, an S3 server and an MLflow server, all on loopback."""

import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
from pyarrow import fs

from tests.grids import REPOSITORY, wait_until

BIN = Path(sys.executable).parent
WEED_OPTIONS = ("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=64", "-s3.port.iceberg=0")
# `ray start` adds no node to a cluster that is kept on loopback, so this does as ray.cluster_utils does.
NODE = """
import os, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

ports = dict.fromkeys(["min_worker_port", "max_worker_port", "node_manager_port"], 0)
settings = RayParams(gcs_address=sys.argv[1], num_cpus=1, object_store_memory=10**8, include_log_monitor=False, **ports)
settings.dashboard_agent_listen_port = None
# Each node unpacks a job's files anew, which in a shared folder would pull them from under the driver.
settings.runtime_env_dir_name = f"files-{os.getpid()}"
node = Node(settings, head=False)
signal.pause()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(url):
    with suppress(httpx.HTTPError):
        return httpx.get(url).status_code < 500
    return False


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.ray_folder = TemporaryDirectory(ignore_cleanup_errors=True)  # Short enough for a socket's path.
        self.ports = {name: free_port() for name in ("gcs", "jobs", "s3", "mlflow")}
        self.urls = {name: f"http://127.0.0.1:{port}" for name, port in self.ports.items()}
        # With this file in its home, Ray asks no cloud metadata address.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.aws = {
            "AWS_ENDPOINT_URL": self.urls["s3"],
            "AWS_ACCESS_KEY_ID": "idiomgrid",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "HF_ASSETS_CACHE": str(folder / "assets"),
        }
        self.environment = os.environ | self.aws
        self.environment |= {
            "HOME": str(folder),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_raylet_start_wait_time_s": "300",
            "MLFLOW_TRACKING_URI": self.urls["mlflow"],
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
        }

    def launch(self, *command):
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            options = {"stdout": log, "stderr": log, "cwd": self.folder, "start_new_session": True}
            self.processes.append(subprocess.Popen(list(map(str, command)), env=self.environment, **options))
        return self.processes[-1]

    def start(self):
        self.start_s3()
        self.start_mlflow()
        head = ["--head", f"--port={self.ports['gcs']}", f"--dashboard-port={self.ports['jobs']}", "--num-cpus=0"]
        head += [f"--dashboard-agent-listen-port={free_port()}", f"--ray-client-server-port={free_port()}"]
        head += ["--min-worker-port=0", "--max-worker-port=0", f"--temp-dir={self.ray_folder.name}"]
        self.launch(BIN / "ray", "start", "--block", "--object-store-memory=100000000", *head)
        self.wait_for(lambda: answers(self.urls["jobs"] + "/api/version"))
        # One after the other, or both take the same socket names.
        self.start_node()
        self.wait_for(lambda: self.cpus() == 1)
        self.start_node()
        self.wait_for(lambda: self.cpus() == 2 and answers(self.urls["mlflow"] + "/health"))

    def start_s3(self):
        (self.folder / "s3").mkdir()
        ports = [
            f"-{part}.port{kind}={self.ports['s3'] if (part, kind) == ('s3', '') else free_port()}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        self.launch("weed", "server", "-s3", "-dir=s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *WEED_OPTIONS, *ports)
        self.wait_for(lambda: answers(self.urls["s3"]))
        keys = {"access_key": self.aws["AWS_ACCESS_KEY_ID"], "secret_key": self.aws["AWS_SECRET_ACCESS_KEY"]}
        s3 = fs.S3FileSystem(endpoint_override=self.urls["s3"], region="us-east-1", allow_bucket_creation=True, **keys)
        s3.create_dir("idioms")

    def wait_for(self, condition):
        wait_until(lambda: condition() or any(process.poll() is not None for process in self.processes))
        for index, process in enumerate(self.processes):
            assert process.poll() is None, (self.folder / f"{index}.log").read_text()

    def start_node(self):
        return self.launch(sys.executable, "-c", NODE, f"127.0.0.1:{self.ports['gcs']}")

    def start_mlflow(self):
        options = [f"--port={self.ports['mlflow']}", "--workers=1", "--backend-store-uri=sqlite:///mlflow.db"]
        self.mlflow = self.launch(BIN / "mlflow", "server", "--host=127.0.0.1", *options)

    def api(self, path):
        token = self.environment["RAY_AUTH_TOKEN"]
        return httpx.get(self.urls["jobs"] + path, headers={"Authorization": f"Bearer {token}"}, timeout=60).json()

    def listed(self, kind):
        return (self.api(f"/api/v0/{kind}")["data"]["result"] or {}).get("result", [])

    def cpus(self):
        return sum(node["resources_total"].get("CPU", 0) for node in self.listed("nodes") if node["state"] == "ALIVE")

    def is_idle(self):
        held = [group for group in self.listed("placement_groups") if group["state"] != "REMOVED"]
        return not held and not self.running("ray::RayTrainWorker") and not self.running("ray::TrainController")

    def ray_job(self, action, *arguments):
        command = [BIN / "ray", "job", action, f"--address={self.urls['jobs']}", *arguments]
        subprocess.run(list(map(str, command)), env=self.environment, cwd=REPOSITORY, check=True, capture_output=True)

    def submit(self, *arguments):
        job = secrets.token_hex(4)
        self.ray_job(
            "submit", "--no-wait", f"--submission-id={job}", "--working-dir=.", "--", "jobs/grid.py", *arguments
        )
        return job

    def ended(self, job):
        return self.api(f"/api/jobs/{job}")["status"] in ("SUCCEEDED", "FAILED", "STOPPED")

    def finish(self, job, status="SUCCEEDED"):
        wait_until(lambda: self.ended(job), seconds=1200)
        logs = self.api(f"/api/jobs/{job}/logs")["logs"]
        assert self.api(f"/api/jobs/{job}")["status"] == status, logs
        return logs

    def running(self, name):
        """Each process of ours with this in its command line, and the process that we started it under."""
        found = []
        for parent in self.processes:
            with suppress(psutil.Error):
                for child in psutil.Process(parent.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        found += [(child, parent)] if name in " ".join(child.cmdline()) else []
        return found

    def kill(self, process):
        """With all that it started, and with no chance to tidy up."""
        if process.poll() is None:
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.Error):
                    member.send_signal(signal.SIGKILL)
            process.wait()

    def stop(self):
        for process in self.processes:
            self.kill(process)
        self.ray_folder.cleanup()
