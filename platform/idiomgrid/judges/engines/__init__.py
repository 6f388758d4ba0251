"""The ways to get a verdict. Each engine is built from a role and that role's settings."""

import pkgutil

from idiomgrid.judges.verdicts import Engine
from idiomgrid.spec.judges import Judge, Role

ENGINES = {
    "nli": "builtin.judges.nli:NliEngine",
    "qa": "builtin.judges.qa:QaEngine",
    "openai": "judges.engines.endpoint:EndpointEngine",
    "vllm": "judges.engines.vllm:VllmEngine",
}


def load_engine(role: Role, judge: Judge) -> Engine:
    return pkgutil.resolve_name(f"idiomgrid.{ENGINES[judge.engine]}")(role, judge)
