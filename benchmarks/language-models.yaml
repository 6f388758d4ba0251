# Table 3 of the HybridMoE paper, first block: each text-only model on its own language. Needs --data.
models:
  - {id: LingoIITGN/Ganga-2-1B, set: {data.languages: [hi]}}
  - {id: hishab/titulm-llama-3.2-1b-v2.0, set: {data.languages: [bn]}}
  - {id: scb10x/typhoon-7b, set: {data.languages: [th]}}
variants: [finetune]
seeds: [0, 1, 2]
precision: bf16
resources:
  gpus_per_worker: 1
judges:
  tone: {engine: vllm, model: deepseek-ai/DeepSeek-R1-Distill-Qwen-14B}
  iv: {engine: vllm, model: Qwen/Qwen2.5-VL-7B-Instruct}
