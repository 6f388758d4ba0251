# Figures as the authors give them. A row is model, variant, then one figure for each metric.
source: >-
  Das et al., "When Meaning Travels: A Granular Lens on Hybrid-MoE's Role in Idiomatic Understanding for Language Models"
tables:
  - title: Varnika, Tables 2 and 4
    task: explain
    metrics: [rouge1, rouge2, rougeL, rougeLsum, bleu1, bleu2, bleu3, bleu, bertscore, iv, idio_tone]
    rows:
      - [Blip2-7B, finetune, 0.26, 0.07, 0.17, 0.18, 18.64, 8.62, 6.28, 9.17, 0.88, 0.52, 0.32]
      - [Paligemma2-10B, finetune, 0.39, 0.15, 0.27, 0.29, 32.62, 15.73, 8.95, 13.73, 0.88, 0.53, 0.32]
      - [Llava-1.5-7B, finetune, 0.35, 0.15, 0.26, 0.26, 27.46, 12.74, 8.2, 11.4, 0.9, 0.57, 0.31]
      - [SmolVLM-Instruct, finetune, 0.43, 0.18, 0.33, 0.33, 47.48, 21.82, 14.06, 17.7, 0.92, 0.59, 0.35]
      - [Gemma3-12b-pt, finetune, 0.4, 0.15, 0.29, 0.29, 32.86, 13.36, 7.9, 11.64, 0.9, 0.74, 0.54]
      - [Qwen2.5-VL-7B-Instruct, finetune, 0.48, 0.22, 0.36, 0.37, 51.06, 24.81, 16.51, 20.68, 0.93, 0.75, 0.46]
      - [Blip2-7B, hybrid_moe, 0.3, 0.13, 0.23, 0.28, 23.76, 12.93, 13.29, 15.64, 0.89, 0.55, 0.33]
      - [Paligemma2-10B, hybrid_moe, 0.45, 0.2, 0.34, 0.35, 35.97, 17.25, 14.2, 15.94, 0.89, 0.59, 0.32]
      - [Llava-1.5-7B, hybrid_moe, 0.4, 0.17, 0.32, 0.34, 32.52, 16.64, 12.95, 14.25, 0.91, 0.61, 0.33]
      - [SmolVLM-Instruct, hybrid_moe, 0.48, 0.21, 0.36, 0.36, 50.46, 24.16, 16.59, 20.92, 0.92, 0.66, 0.35]
      - [Gemma3-12b-pt, hybrid_moe, 0.46, 0.19, 0.35, 0.35, 38.81, 17.82, 11.93, 14.58, 0.92, 0.79, 0.55]
      - [Qwen2.5-VL-7B-Instruct, hybrid_moe, 0.54, 0.32, 0.41, 0.43, 56.32, 28.92, 21.48, 24.19, 0.95, 0.82, 0.47]
      - [Blip2-7B, hybrid_moe_no_ips, 0.27, 0.1, 0.19, 0.23, 19.91, 9.62, 8.02, 11.73, 0.88, 0.53, 0.33]
      - [Paligemma2-10B, hybrid_moe_no_ips, 0.42, 0.17, 0.3, 0.3, 33.2, 16.64, 11.82, 14.8, 0.89, 0.56, 0.32]
      - [Llava-1.5-7B, hybrid_moe_no_ips, 0.37, 0.15, 0.27, 0.29, 29.53, 14.91, 9.36, 12.94, 0.9, 0.58, 0.33]
      - [SmolVLM-Instruct, hybrid_moe_no_ips, 0.44, 0.18, 0.35, 0.35, 48.92, 22.75, 15.37, 19.0, 0.92, 0.63, 0.36]
      - [Gemma3-12b-pt, hybrid_moe_no_ips, 0.42, 0.17, 0.31, 0.32, 35.04, 15.43, 8.99, 12.69, 0.91, 0.76, 0.54]
      - [Qwen2.5-VL-7B-Instruct, hybrid_moe_no_ips, 0.49, 0.23, 0.39, 0.4, 53.22, 25.9, 18.36, 22.11, 0.94, 0.77, 0.46]
  - title: Varnika, Table 3
    task: explain
    metrics: [rouge1, rouge2, rougeL, rougeLsum, bleu1, bleu2, bleu3, bleu, bertscore, iv, idio_tone]
    rows:
      - [Ganga-2-1B, finetune, 0.314, 0.127, 0.268, 0.269, 33.56, 13.13, 7.83, 12.84, 0.83, 0.32, 0.31]
      - [Titulm-Llama-3.2-1B, finetune, 0.025, 0.01, 0.018, 0.02, 2.13, 0.16, 0.031, 0.15, 0.8, 0.25, 0.28]
      - [Typhoon-7B-Instruct, finetune, 0.293, 0.18, 0.248, 0.249, 19.32, 12.32, 9.53, 12.11, 0.88, 0.51, 0.46]
  - title: FLUTE, Table 3
    task: entail
    metrics: [rouge1, rouge2, rougeL, rougeLsum, bleu1, bleu2, bleu3, bleu, bertscore, iv, idio_tone]
    rows:
      - [Qwen2.5-VL-7B-Instruct, finetune, 0.39, 0.21, 0.33, 0.33, 27.43, 16.77, 11.92, 18.41, 0.84, 0.58, null]
  - title: V-FLUTE, Table 3
    task: entail
    metrics: [rouge1, rouge2, rougeL, rougeLsum, bleu1, bleu2, bleu3, bleu, bertscore, iv, idio_tone]
    rows:
      - [Qwen2.5-VL-7B-Instruct, finetune, 0.34, 0.19, 0.22, 0.26, 21.14, 11.82, 9.02, 15.59, 0.75, 0.44, null]
      - [Qwen2.5-VL-7B-Instruct, hybrid_moe, 0.43, 0.21, 0.35, 0.35, 46.59, 18.13, 9.8, 14.34, 0.89, 0.59, null]
