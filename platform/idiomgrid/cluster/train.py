"""Carries out one step as a Ray Train job."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from idiomgrid.cluster.connection import is_embedded
from idiomgrid.cluster.resources import Worker, live_nodes, worker_for
from idiomgrid.cluster.workers import OUT_OF_MEMORY, as_worker
from idiomgrid.errors import InputError, StepError
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, carry_out


class _SharedGpus(Backend):
    share_cuda_visible_devices = True


class _OwnProcessGroup(BackendConfig):
    """Ray's torch backend meets at a port that is open on every interface, so the workers form the group themselves.

    It also spares the driver and Ray Train's controller the import of torch.
    """

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


@dataclass(frozen=True)
class _Training:
    step: Step
    store: Store
    worker: Worker
    meeting_file: Path | None
    """Where workers that share a machine find each other."""

    def on_each_worker(self) -> None:
        context = ray.train.get_context()
        rank, workers = context.get_world_rank(), context.get_world_size()
        with as_worker(self.worker):
            import torch

            device = 0
            if self.worker.gpus:
                device = os.environ["CUDA_VISIBLE_DEVICES"].split(",").index(str(ray.get_gpu_ids()[0]))
                torch.cuda.set_device(device)
            # DeepSpeed takes LOCAL_RANK as its GPU's index.
            os.environ.update(RANK=str(rank), WORLD_SIZE=str(workers), LOCAL_RANK=str(device))
            if workers > 1:
                backend = "nccl" if self.worker.gpus else "gloo"
                torch.distributed.init_process_group(backend, self._meeting(), rank=rank, world_size=workers)
            carry_out(self.step, self.store, publish=rank == 0)

    def _meeting(self) -> str:
        if self.meeting_file:
            return self.meeting_file.as_uri()
        from ray.train._internal.utils import get_address_and_port
        from ray.train.collective import broadcast_from_rank_zero

        host, port = broadcast_from_rank_zero(get_address_and_port())
        return f"tcp://{host}:{port}"


def run_training(step: Step, store: Store, resources: Resources) -> None:
    """After a lost worker or node the job starts again, and the loop resumes from its checkpoint."""
    for retries_left in range(resources.retries, -1, -1):
        try:
            _fit(step, store, resources)
            return
        except ray.train.WorkerGroupError as error:
            causes = list(error.worker_failures.values())
            for cause in causes:
                if isinstance(cause, InputError | StepError):
                    raise cause from None
            if store.has(step.key):
                return
            if not retries_left:
                if any("low on memory" in str(cause) for cause in causes):
                    raise StepError(OUT_OF_MEMORY) from error
                raise


def _fit(step: Step, store: Store, resources: Resources) -> None:
    worker = worker_for(resources, live_nodes())
    name = f"{step.key}-{uuid.uuid4().hex[:8]}"
    with TemporaryDirectory(prefix="idiomgrid-") as scratch:
        training = _Training(step, store, worker, Path(scratch, "meeting") if is_embedded() else None)
        trainer = DataParallelTrainer(
            lambda: training.on_each_worker(),
            backend_config=_OwnProcessGroup(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=resources.workers,
                use_gpu=bool(worker.gpus),
                resources_per_worker={"CPU": worker.cpus} | ({"GPU": worker.gpus} if worker.gpus else {}),
                placement_strategy="STRICT_SPREAD" if resources.spread else "PACK",
            ),
            run_config=ray.train.RunConfig(
                name=name, storage_path=store.files.full("ray"), storage_filesystem=store.files.filesystem
            ),
        )
        try:
            trainer.fit()
        finally:
            store.files.remove(f"ray/{name}")
