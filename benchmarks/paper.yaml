# Tables 2 and 4 of the HybridMoE paper. The default training settings are the paper's. Needs --data.
models:
  - Salesforce/blip2-opt-6.7b
  - google/paligemma2-10b-pt-224
  - llava-hf/llava-1.5-7b-hf
  - HuggingFaceTB/SmolVLM-Instruct
  - google/gemma-3-12b-pt
  - id: Qwen/Qwen2.5-VL-7B-Instruct
    set: {pictures.max_pixels: 401408}  # 512 picture tokens
variants: [finetune, hybrid_moe, hybrid_moe_no_ips]
seeds: [0, 1, 2]
precision: bf16
resources:
  gpus_per_worker: 1
judges:
  tone: {engine: vllm, model: deepseek-ai/DeepSeek-R1-Distill-Qwen-14B}
  iv: {engine: vllm, model: Qwen/Qwen2.5-VL-7B-Instruct}
