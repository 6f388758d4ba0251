"""The back end `vllm`: a checkpoint that a vLLM server of our own runs."""
