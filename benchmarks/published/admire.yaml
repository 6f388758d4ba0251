# The best systems of the two shared tasks. A row is system, what it saw, then one figure for each metric.
source: official results of SemEval-2025 Task 1 (AdMIRe); for AdMIRe 2, its winner's own report
tables:
  - title: AdMIRe English test, 15 rows
    task: admire
    metrics: [top1]
    rows:
      - [PALI-NLP, pictures, 0.93]
      - [CTYUN-AI, captions only, 0.87]
  - title: AdMIRe English extended, 100 rows
    task: admire
    metrics: [top1]
    rows:
      - [PALI-NLP, pictures, 0.83]
      - [CTYUN-AI, captions only, 0.64]
  - title: AdMIRe 2, mean of languages
    task: admire
    metrics: [top1]
    rows:
      - [ITUNLP, pictures, 0.60]
      - [ITUNLP, captions only, 0.56]
