# The HybridMoE paper's task on a public Bengali corpus of about its size, which has no pictures. Needs --data.
data:
  about:
    title: Bagdhara
    asks: What does this Bengali idiom say, and what does it mean?
    makers: Sakhawat et al., LREC 2026
    licence: CC BY-SA 4.0
    our_protocol: Only idioms with an English literal translation are kept, each once; the task and the split are ours.
  reader: readers/bagdhara.py
models: [Qwen/Qwen2.5-VL-7B-Instruct]
variants: [zero_shot, finetune, hybrid_moe]
seeds: [0, 1, 2]
precision: bf16
resources:
  gpus_per_worker: 1
