# `controls` on the scores that need the idiom to be understood, with every idiom tested once. Needs --data.
# Decoys come from an item's own fold, so a small corpus wants few folds.
data:
  cross_validation: 3
  split: {validation: 0}
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants: [zero_shot, finetune, mlp_control, hybrid_moe_no_ips, hybrid_moe]
seeds: [0, 1, 2]
training: {epochs: 1, batch_size: 4, learning_rate: 5e-4}
generation: {max_new_tokens: 48}
scoring:
  metrics: [understood, match, recognition, rougeL]
