"""The steps that judge and score a cell's predictions, and the scoring of files without a store."""
