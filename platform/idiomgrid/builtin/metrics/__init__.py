"""Metrics that compare any text with a gold text."""

TEXT_KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum", "bleu1", "bleu2", "bleu3", "bleu", "chrf", "bertscore")
