# A row is system, language, then one figure for each metric.
source: Zhang and Niu, arXiv:2505.17019, Table 1
tables:
  - title: Image implication, with the options in one order
    task: choice
    benchmark: implication
    metrics: [accuracy]
    rows:
      - [Qwen2.5-VL-7B, English, 0.46]
      - [Qwen2.5-VL-7B, Chinese, 0.4]
      - [GPT-4o, English, 0.74]
      - [GPT-4o, Chinese, 0.58]
      - [Gemini-3.0-pro, English, 0.76]
      - [Gemini-3.0-pro, Chinese, 0.76]
