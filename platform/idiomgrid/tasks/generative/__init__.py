"""What the explain and entail tasks share: a language model is prompted, tuned and asked to write."""
