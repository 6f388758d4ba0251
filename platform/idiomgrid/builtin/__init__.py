"""The tasks, methods, metrics and judges that ship with idiomgrid. They are plug-ins, and the core imports none."""

MODULES = (
    "methods",
    "hybrid_moe.methods",
    "explain.understood",
    "explain.match",
    "entail.metrics",
    "metrics.overlap",
    "metrics.bertscore",
    "explain.iv",
    "explain.tone",
    "judges.tone",
    "judges.iv",
    "judges.meaning",
    "admire.metrics",
    "explain.task",
    "entail.task",
    "admire.task",
    "choice.task",
    "choice.kinds",
    "literal_trap.metrics",
    "literal_trap.task",
)
"""Those that register something. None of them imports torch."""
