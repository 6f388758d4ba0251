"""Runs the steps of models with `engine: vllm`, one model at a time, each inside the replica that hosts its server."""

import asyncio
import math
import pickle
import subprocess
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from safetensors import safe_open

from idiomgrid.cluster.replicas import Deployed, Hosting, deployed
from idiomgrid.errors import InputError, StepError
from idiomgrid.models.endpoint.http import UnavailableError, wait_for
from idiomgrid.models.vllm.server import VllmServer
from idiomgrid.spec.endpoint import Vllm
from idiomgrid.store.artifacts import Store
from idiomgrid.store.progress import Progress
from idiomgrid.store.steps import Step, run_step

START_SECONDS = 3600
_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_PROBE = """
import sys
try:
    import torch, vllm
except ImportError as error:
    sys.exit(f"{error}; install idiomgrid's `vllm` extra there, or name an interpreter with vLLM as its `python`")
seen = torch.cuda.device_count() if torch.cuda.is_available() else 0
if int(sys.argv[1]) > seen:
    sys.exit(f"its torch {torch.__version__} sees {seen} GPU(s); check the driver, and that torch is a CUDA build")
"""


class CellServer(VllmServer):
    async def run(self, work: bytes) -> Exception | None:
        """Gives the step's failure. If the server has died, it raises, and the step is tried on the next replica."""
        try:
            step, store = pickle.loads(work)
            await asyncio.to_thread(run_step, step, store, self)
        except Exception as error:
            self.check()
            return error if isinstance(error, InputError | StepError) else StepError(traceback.format_exc())
        return None


def server_for(steps: Sequence[Step], store: Store) -> "partial[CellServer]":
    """Starts the server of steps that share a model."""
    settings: list[Any] = [step.settings for step in steps]
    first = settings[0].architecture
    dtype = "bfloat16" if first.precision == "bf16" else "float32"
    arguments = ["--trust-request-chat-template", "--trust-request-mm-kwargs", f"--dtype={dtype}"]
    # Mistral's and others' own formats have renderers that refuse or ignore our layout of a prompt.
    arguments += ["--tokenizer-mode=hf", "--config-format=hf", "--load-format=hf"]
    ranks = [each.architecture.lora.rank for each in settings if each.architecture.lora]
    if ranks:
        # vLLM takes only certain ranks as its largest.
        most_rank = next((rank for rank in _RANKS if rank >= max(ranks)), max(ranks))
        arguments += ["--enable-lora", f"--max-lora-rank={most_rank}"]
        # Left to itself vLLM also wraps the output layer, which crashes on a prompt's log-probabilities.
        layers = set()
        for key in {step.inputs["weights"].key for step in steps if "weights" in step.inputs}:
            names = safe_open(store.open(key) / "weights.safetensors", "np").keys()
            layers |= {name.partition(".lora_")[0].split(".")[-1] for name in names}
        arguments += ["--lora-target-modules", *sorted(layers)]
    return partial(CellServer, first.backbone, settings[0].vllm, arguments)


def _by_server(steps: Sequence[Step]) -> dict[tuple[Any, Vllm, str], list[Step]]:
    groups = defaultdict(list)
    for step in steps:
        settings: Any = step.settings
        groups[settings.architecture.backbone, settings.vllm, settings.architecture.precision].append(step)
    return groups


def run_served_steps(steps: Sequence[Step], store: Store) -> Iterator[tuple[Step, Exception | None]]:
    for (model, settings, _), group in _by_server(steps).items():
        # Another job on this store may have made a step meanwhile.
        waiting = [step for step in group if not store.has(step.key)]
        yield from ((step, None) for step in group if step not in waiting)
        if not waiting:
            continue
        starting = partial(Progress(store, waiting[0].key, 1, "servers").advance, 0, "starting vLLM")
        try:
            hosting = Hosting("model", model.id, server_for(waiting, store), gpus=settings.replica_gpus)
            host = Deployed()
            with deployed([hosting], host, START_SECONDS, starting):
                while waiting:
                    call = partial(host.handles["model"].call, "run", ray.cloudpickle.dumps((waiting[0], store)))
                    failure = wait_for(call)
                    yield waiting.pop(0), failure
        except (InputError, StepError, UnavailableError) as error:
            yield from ((step, StepError(f"vLLM with {model.id}: {error}")) for step in waiting)


def served_problems(steps: Sequence[Step], wait_for_nodes: bool) -> list[str]:
    """What the cluster lacks to serve the models of these steps."""
    problems = []
    for model, settings, _ in _by_server(steps):
        problems += vllm_problems(model.id, settings, 1, wait_for_nodes)
    return problems


def vllm_problems(label: str, settings: Vllm, replicas: int, wait_for_nodes: bool) -> list[str]:
    """vLLM starts last, so what it lacks would otherwise show only after all the training."""
    nodes, each, problems = [node for node in ray.nodes() if node["Alive"]], settings.replica_gpus, []
    gpus = [node["Resources"].get("GPU", 0) for node in nodes]
    if (each > max(gpus) or each * replicas > sum(gpus)) and not wait_for_nodes:
        problems.append(
            f"{label} needs {replicas} replica(s) of {each:g} GPUs, but the cluster has {sum(gpus):g} GPUs, "
            f"at most {max(gpus):g} on a node"
        )
    hosts = [node for node, has in zip(nodes, gpus, strict=True) if has >= each]
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in hosts]
    probes = [_probe.options(scheduling_strategy=place).remote(settings.python, math.ceil(each)) for place in places]
    faults = zip(hosts, ray.get(probes), strict=True)
    return problems + [f"{label} cannot run on {node['NodeManagerAddress']}: {why}" for node, why in faults if why]


@ray.remote(num_cpus=0)
def _probe(python: str | None, gpus: int) -> str | None:
    """It reserves no GPU, which another job may hold for hours; Ray leaves the node's GPUs in its sight."""
    command = [python or sys.executable, "-c", _PROBE, str(gpus)]
    try:
        ended = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{command[0]} does not run ({type(error).__name__})"
    last_line = ended.stderr.strip().rpartition("\n")[2]
    return (last_line or f"{command[0]} ended with status {ended.returncode}") if ended.returncode else None
