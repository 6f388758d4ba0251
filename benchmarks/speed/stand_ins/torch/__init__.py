"""What the rehearsal's workers import in place of torch: it sees a GPU, and accepts every setting."""

import os
from typing import Any

from benchmarks.speed import waits

__version__ = "0"


class _Anything:
    def __getattr__(self, name: str) -> "_Anything":
        return self

    def __call__(self, *_: Any, **__: Any) -> None:
        pass


class _Cuda(_Anything):
    def is_available(self) -> bool:
        return True

    def device_count(self) -> int:
        return 8


class Tensor:
    pass


cuda = _Cuda()
backends = float32 = manual_seed = set_default_dtype = set_grad_enabled = set_num_threads = _Anything()
if os.environ.get("CUDA_VISIBLE_DEVICES"):
    waits.wait(waits.IMPORTS)
