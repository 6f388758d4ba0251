"""What the rehearsal's judges start in place of vLLM."""
