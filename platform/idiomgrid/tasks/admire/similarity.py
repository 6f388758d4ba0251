"""The untrained baseline: the caption nearest to the sentence comes first."""
