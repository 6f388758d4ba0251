"""A Ray Train job whose workers take one step after another."""

import os
import socket
import uuid
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from idiomgrid.cluster.connection import is_embedded
from idiomgrid.cluster.resources import Shape, Worker
from idiomgrid.cluster.workers import as_worker, work_on
from idiomgrid.errors import InputError, StepError
from idiomgrid.store.files import Files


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
class _Loop:
    source: Any
    """The actor that has the steps."""
    worker: Worker
    meeting_file: Path | None
    """Where workers that share a machine find each other."""

    def on_each_worker(self) -> None:
        context = ray.train.get_context()
        rank, workers = context.get_world_rank(), context.get_world_size()
        self._join(rank, workers)
        error = None
        while parcel := ray.get(self.source.next_step.remote(rank, error)):
            error = work_on(parcel, self.worker, publish=rank == 0)
            if error and workers > 1:
                raise error  # The others may be waiting for this one, and only the job's end frees them.

    def _join(self, rank: int, workers: int) -> None:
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
                meeting = self.meeting_file.as_uri() if self.meeting_file else broadcast_from_rank_zero(_free_address())
                torch.distributed.init_process_group(backend, meeting, rank=rank, world_size=workers)


def _free_address() -> str:
    host = ray.util.get_node_ip_address()
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return f"tcp://{f'[{host}]' if ':' in host else host}:{probe.getsockname()[1]}"


def run_train_job(source: Any, shape: Shape, files: Files) -> None:
    """Returns once the source has no more steps. A failure that a worker foresaw is raised as it was."""
    worker, name = shape.worker, f"idiomgrid-{uuid.uuid4().hex[:12]}"
    with TemporaryDirectory(prefix="idiomgrid-") as scratch:
        loop = _Loop(source, worker, Path(scratch, "meeting") if is_embedded() else None)
        trainer = DataParallelTrainer(
            lambda: loop.on_each_worker(),
            backend_config=_OwnProcessGroup(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=shape.workers,
                use_gpu=bool(worker.gpus),
                resources_per_worker={"CPU": worker.cpus} | ({"GPU": worker.gpus} if worker.gpus else {}),
                placement_strategy="STRICT_SPREAD" if shape.spread else "PACK",
            ),
            run_config=ray.train.RunConfig(
                name=name, storage_path=files.full("ray"), storage_filesystem=files.filesystem
            ),
        )
        try:
            trainer.fit()
        except ray.train.WorkerGroupError as error:
            causes = [cause for cause in error.worker_failures.values() if isinstance(cause, InputError | StepError)]
            if causes:
                raise causes[0] from None
            raise
        finally:
            files.remove(f"ray/{name}")
