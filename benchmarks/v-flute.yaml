# Table 3 of the HybridMoE paper, V-FLUTE rows. The set is gated: accept its terms on the Hub, and log in.
task: entail
data:
  about:
    citation: saakyan-etal-2024-vflute
  path: hf://datasets/ColumbiaNLP/V-FLUTE
models: [Qwen/Qwen2.5-VL-7B-Instruct]
variants: [finetune, hybrid_moe]
seeds: [0, 1, 2]
pictures:
  max_pixels: 401408  # 512 picture tokens
precision: bf16
resources:
  gpus_per_worker: 1
