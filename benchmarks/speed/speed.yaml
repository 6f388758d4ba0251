# What both sides train, with the paper's settings. TRL has no HybridMoE, so the three cells are three seeds.
data:
  path: ../starter/idioms.csv
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants: [finetune]
seeds: [0, 1, 2]
generation:
  max_new_tokens: 64
