"""One folder for each back end, with its planning and its execution. The files here serve several of them."""

MODULES = ("hf.backend", "endpoint.backend", "vllm.backend", "encoders.backend")
"""Those that register a back end. None of them imports torch."""
