"""The cluster files against their tools' own schemas. Nothing here contacts a cluster or a cloud."""

import json
import os
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

ROOT = Path(__file__).parents[2]
CLUSTERS = ROOT / "clusters"
COMPOSE_VARIABLES = {
    "POSTGRES_PASSWORD": "a",
    "MLFLOW_TRACKING_PASSWORD": "b",
    "MLFLOW_SECRET_KEY": "c",
    "MLFLOW_ARTIFACTS": "s3://bucket/mlflow",
}


def load(name):
    return yaml.safe_load((CLUSTERS / name).read_text(encoding="utf-8"))


def locked(package):
    return re.search(rf"^{package}==(\S+)", (ROOT / "requirements.lock").read_text(), re.MULTILINE)[1]


def pod_templates():
    cluster = load("kuberay/cluster.yaml")["spec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    return [group["template"] for group in groups] + [load("kuberay/job.yaml")["spec"]["submitterPodTemplate"]]


def test_the_launcher_file_fits_rays_schema_and_keeps_the_token_on():
    schema = Path(find_spec("ray").origin).with_name("autoscaler") / "ray-schema.json"
    launcher = load("aws.yaml")
    jsonschema.validate(launcher, json.loads(schema.read_text()))
    assert launcher["auth_mode"] == "token"


@pytest.mark.slow
def test_pod_templates_fit_the_kubernetes_schema():
    for template in pod_templates():
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, **template}
        kubernetes_validate.validate(pod, "1.34", strict=True)
    pod["spec"]["containers"][0]["envs"] = []
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(pod, "1.34", strict=True)


def test_the_kuberay_job_names_the_cluster_and_its_token():
    cluster, job = load("kuberay/cluster.yaml"), load("kuberay/job.yaml")["spec"]
    variables = {entry["name"]: entry for entry in job["submitterPodTemplate"]["spec"]["containers"][0]["env"]}
    secret = variables["RAY_AUTH_TOKEN"]["valueFrom"]["secretKeyRef"]["name"]
    assert cluster["spec"]["authOptions"] == {"mode": "token", "secretName": secret}
    assert job["clusterSelector"] == {"ray.io/cluster": cluster["metadata"]["name"]}
    assert os.access(ROOT / Path(job["entrypoint"].split()[0]).relative_to("/opt/idiomgrid"), os.X_OK)


def test_versions_follow_the_lock():
    assert load("kuberay/cluster.yaml")["spec"]["rayVersion"] == locked("ray")
    build = load("mlflow/compose.yaml")["services"]["mlflow"]["build"]
    assert f"mlflow[auth]=={locked('mlflow')}" in build["dockerfile_inline"]
    cuda = ".".join(locked("cuda-toolkit").split(".")[:2])
    assert f"FROM nvidia/cuda:{cuda}." in (CLUSTERS / "Dockerfile").read_text()


@pytest.mark.optin
@pytest.mark.parametrize(("linter", "name"), [("shellcheck", "slurm.sh"), ("hadolint", "Dockerfile")])
def test_linters_accept(linter, name):
    subprocess.run([linter, CLUSTERS / name], check=True)


@pytest.mark.optin
@pytest.mark.parametrize("unset", [None, *COMPOSE_VARIABLES])
def test_compose_accepts_the_mlflow_server_only_with_every_secret(unset):
    variables = {name: value for name, value in COMPOSE_VARIABLES.items() if name != unset}
    command = ["docker-compose", "--file", CLUSTERS / "mlflow/compose.yaml", "config", "--quiet"]
    done = subprocess.run(command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True)
    assert (done.returncode == 0) == (unset is None), done.stderr
    assert unset is None or unset in done.stderr
