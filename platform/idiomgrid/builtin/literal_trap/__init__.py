"""Questions that a literal reading cannot pass, made from any idiom corpus with literal translations."""
