# Table 3 of the HybridMoE paper, FLUTE row. Its test labels are not public, so the test rows are a seeded share of train.
task: entail
data:
  about:
    citation: chakrabarty-etal-2022-flute
  path: hf://datasets/ColumbiaNLP/FLUTE
models: [Qwen/Qwen2.5-VL-7B-Instruct]
variants: [finetune]
seeds: [0, 1, 2]
precision: bf16
resources:
  gpus_per_worker: 1
