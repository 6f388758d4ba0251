"""The back ends: transformers, an endpoint, and vLLM."""
