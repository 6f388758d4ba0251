# Does HybridMoE beat plain tuning and an MLP of its size, and does IPS matter? Sized for a CPU and about 100 idioms.
# Needs --data. Nothing is chosen on validation data, so its rows go to the test split, where they narrow the intervals.
data:
  split: {train: 0.6, validation: 0, test: 0.4}
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants: [zero_shot, finetune, mlp_control, hybrid_moe_no_ips, hybrid_moe]
seeds: [0, 1, 2]
training: {epochs: 1, batch_size: 4, learning_rate: 5e-4}
generation: {max_new_tokens: 48}
scoring:
  metrics: [rouge1, rouge2, rougeL, bleu, chrf]
