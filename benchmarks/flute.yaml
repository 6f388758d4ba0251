# Table 3 of the HybridMoE paper, FLUTE row. Needs --data.
task: entail
models: [Qwen/Qwen2.5-VL-7B-Instruct]
variants: [finetune]
seeds: [0, 1, 2]
precision: bf16
resources:
  gpus_per_worker: 1
