"""Plain torch modules, which know nothing of Ray or DeepSpeed."""
