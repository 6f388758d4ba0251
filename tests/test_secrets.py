"""One canary in every place that takes a secret. It must reach neither the store, a report, MLflow nor a log."""

import json
import socket

import pytest
from huggingface_hub import constants

from benchmarks.speed.bucket import serving_bucket
from idiomgrid.cli import main
from idiomgrid.cli.report import FORMATS
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.sweeping import Trial, best_benchmark
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.sweep import Sweep
from tests import grids
from tests.judges.scripted import completion, faithful, scripted_endpoint
from tests.judges.steps import serving

CANARY = "canary7Qx"
VARIABLES = ["MODEL_KEY", "JUDGE_KEY", "IDIOMGRID_JUDGE_TOKEN", "HF_TOKEN", "MLFLOW_TRACKING_PASSWORD"]
pytestmark = pytest.mark.filterwarnings("ignore:Query string argument")


@pytest.fixture(autouse=True)
def searched(tmp_path, monkeypatch, capfd, caplog):
    """Sets the secrets. Its function searches all that was printed, logged, or written outside `given`."""
    (tmp_path / "given").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path / "assets")
    for name in VARIABLES:
        monkeypatch.setenv(name, CANARY)

    def search():
        printed = "".join(capfd.readouterr())
        assert CANARY not in printed + caplog.text
        written = [path for path in tmp_path.rglob("*") if path.is_file() and "given" not in path.parts]
        assert [path for path in written if CANARY.encode() in path.read_bytes()] == []
        return printed

    return search


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def benchmark(tmp_path, url, **changes):
    settings = {
        "data": {"path": str(grids.corpus(tmp_path / "given"))},
        "models": [{"id": "remote", "base_url": url, "api_key_env": "MODEL_KEY", "requests": {"retries": 0}}],
        "variants": ["zero_shot"],
        "scoring": {"metrics": ["rougeL"]},
    }
    (tmp_path / "given/secret.yaml").write_text(json.dumps(settings | changes))
    return str(tmp_path / "given/secret.yaml")


def answer(body):
    return faithful(body) if "response_format" in body else completion("Humor, to see ahead")


@pytest.mark.slow
def test_a_run_with_every_secret_stores_and_shows_none(tmp_path, monkeypatch, searched):
    with scripted_endpoint(answer, CANARY) as url, serving_bucket() as bucket:
        for name, value in (
            bucket.environment | {"AWS_SECRET_ACCESS_KEY": CANARY, "AWS_SESSION_TOKEN": CANARY}
        ).items():
            monkeypatch.setenv(name, value)
        tone = {"engine": "openai", "base_url": url, "model": "judge", "api_key_env": "JUDGE_KEY"}
        judges, out = {"tone": tone, "iv": None, "meaning": None}, "--out=s3://bucket/store"
        with serving(Judges(**judges), token=CANARY) as service:
            scoring = {"metrics": ["rougeL", "idio_tone"]}
            file = benchmark(tmp_path, url, judges=judges | {"url": service}, scoring=scoring)
            uri = f"--set=tracking_uri=sqlite:///{tmp_path}/mlflow.db?password={CANARY}"
            assert main(["run", file, out, uri]) == 0
            assert main(["plan", file, out, uri, "--json"]) == 0
        assert [main(["report", out, "--format", name]) for name in FORMATS] == [0] * len(FORMATS)
        assert main(["report", out, "--paper", "paper"]) == 0
    assert any(key.startswith("store/verdicts/") for key in bucket.objects)
    assert b"rougeL" in (tmp_path / "mlflow.db").read_bytes()
    assert [key for key, content in bucket.objects.items() if CANARY in key or CANARY.encode() in content] == []
    assert "IDIO-TONE" in searched()


@pytest.mark.slow
@pytest.mark.parametrize("who", ["model", "judge"])
def test_a_server_that_repeats_a_refused_key_does_not_get_it_shown(tmp_path, searched, who):
    with scripted_endpoint(answer, "another") as refusing, scripted_endpoint(answer) as url:
        tone = {"engine": "openai", "base_url": refusing, "model": "judge", "api_key_env": "JUDGE_KEY", "retries": 0}
        changes = {"judges": {"tone": tone}, "scoring": {"metrics": ["rougeL", "idio_tone"]}} if who == "judge" else {}
        assert main(["run", benchmark(tmp_path, refusing if who == "model" else url, **changes)]) in (1, 2)
    assert "401" in searched()


@pytest.mark.parametrize(
    "argument",
    [
        "--out=s3://key:{secret}@{host}/store",
        "--out=s3://{host}/store?secret_key={secret}",
        "--out=gs://key:{secret}@{host}/store",
        "--data=s3://key:{secret}@{host}/idioms.csv",
        "--data=ftp://user:{secret}@{host}/idioms.csv",
        "--set=tracking_uri=http://user:{secret}@{host}",
        "--set=tracking_uri=http://{host}/?token={secret}",
        "--set=tracking_uri=postgresql://user:a/{secret}@{host}/mlflow",
        "--set=tracking_uri=['http://user:{secret}@{host}']",
        "--set=tracking_uri=[http://user:{secret}@{host}",
        "--set=tracking_url=http://user:{secret}@{host}",
        "--set=http://user:{secret}@{host}",
        "--set=models.0.base_url=http://user:{secret}@{host}/v1",
        "--set=models.0.base_url=http://{host}/v1?key={secret}",
        "--set=models.0.api_key_env={secret}",
        "--set=models.0.api_key={secret}",
        "--set=models=['http://user:{secret}@{host}/model']",
        "--set=judges.url=http://user:{secret}@{host}",
        "--set=judges.token_env={secret}",
        "MLFLOW_TRACKING_URI=http://user:{secret}@{host}",
    ],
)
def test_an_error_names_no_secret(tmp_path, monkeypatch, searched, closed_port, argument):
    host = f"127.0.0.1:{closed_port}"
    arguments = [argument.format(secret=CANARY, host=host)]
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{host}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    if not argument.startswith("--"):
        monkeypatch.setenv(*arguments.pop().split("=", 1))
    try:
        status = main(["run", benchmark(tmp_path, f"http://{host}/v1"), *arguments])
    except SystemExit as refusal:
        status = refusal.code
    assert status == 2
    assert "error" in searched()


@pytest.mark.parametrize(
    ("uri", "is_kept"),
    [(f"postgresql://me:{CANARY}@db/runs", False), (f"http://db/?token={CANARY}", False), ("http://db:5000", True)],
)
def test_a_sweeps_best_benchmark_keeps_the_tracking_address_only_if_it_is_plain(tmp_path, uri, is_kept):
    variant = {"name": "zero_shot", "set": {"tracking_uri": uri}}
    file = benchmark(tmp_path, "http://127.0.0.1/v1", tracking_uri=uri, variants=[variant])
    sweep = Sweep(name="shots", benchmark=file, space={"shots": [0, 1]})
    best = best_benchmark(sweep, Grid(find_document(file), {}), Trial({"shots": 1}, []))
    assert "shots: 1" in best
    assert CANARY not in best
    assert (uri in best) == is_kept
