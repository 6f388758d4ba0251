"""The ways to get a verdict. Each engine is built from a role and that role's settings."""

import pkgutil

from idiomgrid.judges.verdicts import Engine
from idiomgrid.spec.judges import Judge, Role

ENGINES = {
    "nli": "nli:NliEngine",
    "qa": "qa:QaEngine",
    "openai": "endpoint:EndpointEngine",
    "vllm": "vllm:VllmEngine",
}


def load_engine(role: Role, judge: Judge) -> Engine:
    return pkgutil.resolve_name(f"{__name__}.{ENGINES[judge.engine]}")(role, judge)
