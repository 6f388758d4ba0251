# A row is system, setting, then one figure for each metric.
source: recomputed from the per-item outputs of Kraaijveld et al., arXiv:2409.04053
tables:
  - title: COLUMBUS, with the options in one order
    task: choice
    benchmark: columbus
    metrics: [accuracy]
    rows:
      - [CLIP ViT-B/32, text puzzles, 0.564]
      - [CLIP ViT-B/32, icon puzzles, 0.526]
      - [Two people, a sample of the text puzzles, 0.990]
      - [Two people, a sample of the icon puzzles, 0.915]
