# Train on two languages and test on the third. Needs --data.
models: [Qwen/Qwen2.5-VL-7B-Instruct]
variants: [zero_shot, finetune, hybrid_moe]
seeds: [0, 1, 2]
conditions:
  hindi: {data.held_out_language: hi}
  bengali: {data.held_out_language: bn}
  thai: {data.held_out_language: th}
pictures:
  max_pixels: 401408  # 512 picture tokens
precision: bf16
resources:
  gpus_per_worker: 1
judges:
  tone: {engine: vllm, model: deepseek-ai/DeepSeek-R1-Distill-Qwen-14B}
  iv: {engine: vllm, model: Qwen/Qwen2.5-VL-7B-Instruct}
