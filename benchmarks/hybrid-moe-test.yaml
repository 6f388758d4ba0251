# Does HybridMoE beat plain tuning and an MLP of its size, and does IPS matter? COLUMBUS's rebuses, split by phrase.
# For another model, change `models`, and choose each variant's rate again with the sweep `hybrid-moe-rate`.
task: choice
data:
  name: columbus
  about:
    title: COLUMBUS, split by phrase
    asks: Which phrase does this rebus show?
    makers: Kraaijveld et al., 2024
    citation: kraaijveld-etal-2025-columbus
    licence: MIT
    our_protocol: The split is ours. A model learns to write the phrase, and picks the likeliest option.
  url: https://raw.githubusercontent.com/koen-47/COLUMBUS/c0d4ee6d8a28d66c21f4891f757eaada9c1121e0/
  files:
    - name: benchmark.json
      sha256: 8b95df19102ef9a287f0aa64eebeee777b0c50b678ee14953211ede92d47daff
  checksums: readers/columbus.sha256
  reader: readers/columbus.py
  split: {train: 0.51, validation: 0.1, test: 0.39}
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants: [zero_shot, finetune, mlp_control, hybrid_moe_no_ips, hybrid_moe]
seeds: [0, 1, 2]
training: {epochs: 1, batch_size: 8, learning_rate: 1.0e-3}  # The sweep chose this rate for all four.
scoring: {metrics: [accuracy]}
