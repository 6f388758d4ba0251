"""What a task is, and how a generative one writes its prompts. None of it loads torch."""
