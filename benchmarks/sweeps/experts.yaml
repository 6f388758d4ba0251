# HybridMoE's K and M, on the quickstart's model. Give --data for a corpus of your own.
benchmark: quickstart
set:
  data.path: starter/idioms.csv  # The quickstart's own file has no validation rows.
  variants: [hybrid_moe]
  scoring.metrics: [rougeL, chrf]
space:
  hybrid_moe.experts: [2, 4, 8]
  hybrid_moe.modules: [1, 3]
metric: validation_loss
