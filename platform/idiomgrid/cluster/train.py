"""A Ray Train job whose workers take one step after another."""

import os
import socket
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from idiomgrid.cluster.connection import is_embedded
from idiomgrid.cluster.resources import Placement
from idiomgrid.cluster.workers import confine, using_torch, work_on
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


def _join(placement: Placement, rank: int, meeting_file: Path | None) -> None:
    """Workers that share a machine find each other through the file."""
    with using_torch(placement):
        import torch

        device = 0
        if placement.gpus:
            device = os.environ["CUDA_VISIBLE_DEVICES"].split(",").index(str(ray.get_gpu_ids()[0]))
            torch.cuda.set_device(device)
        # DeepSpeed takes LOCAL_RANK as its GPU's index.
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(placement.workers), LOCAL_RANK=str(device))
        if placement.workers > 1:
            # gloo would offer its peers the address of this host's name, which on Debian is 127.0.1.1.
            interface = interface_of(ray.util.get_node_ip_address())
            if interface:
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            backend = "nccl" if placement.gpus else "gloo"
            meeting = meeting_file.as_uri() if meeting_file else broadcast_from_rank_zero(_free_address())
            torch.distributed.init_process_group(backend, meeting, rank=rank, world_size=placement.workers)


def interface_of(address: str) -> str | None:
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, found in interfaces if any(each.address == address for each in found)), None)


def _free_address() -> str:
    host = ray.util.get_node_ip_address()
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return f"tcp://{f'[{host}]' if ':' in host else host}:{probe.getsockname()[1]}"


def run_train_job(source: Any, placement: Placement, files: Files, uses_torch: bool) -> None:
    """Returns once the actor `source` has no more steps. A failure that a worker foresaw is raised as it was."""
    name = f"idiomgrid-{uuid.uuid4().hex[:12]}"

    def on_each_worker() -> None:
        rank, error = ray.train.get_context().get_world_rank(), None
        confine(placement)
        if uses_torch:
            _join(placement, rank, meeting_file)
        while work := ray.get(source.next_step.remote(rank, error)):
            error = work_on(work, placement, publish=rank == 0)
            if error and placement.workers > 1:
                raise error  # The others may be waiting for this one, and only the job's end frees them.

    with TemporaryDirectory(prefix="idiomgrid-") as scratch:
        meeting_file = Path(scratch, "meeting") if is_embedded() else None
        trainer = DataParallelTrainer(
            on_each_worker,
            backend_config=_OwnProcessGroup(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=placement.workers,
                use_gpu=bool(placement.gpus),
                resources_per_worker={"CPU": placement.cpus} | ({"GPU": placement.gpus} if placement.gpus else {}),
                placement_strategy="STRICT_SPREAD" if placement.spread else "PACK",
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
