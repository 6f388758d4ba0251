# A row is system, languages, then one figure for each metric. All were trained on other expressions than those tested.
source: the organisers' baselines page and official results of SemEval-2022 Task 2
tables:
  - title: SemEval-2022 Task 2A, zero-shot setting, test set (we score dev, which has no Galician)
    task: choice
    benchmark: semeval-2022
    metrics: [macro_f1]
    rows:
      - [Best submission, all three languages, 0.8895]
      - [Fine-tuned mBERT, all three languages, 0.6540]
      - [Fine-tuned mBERT, English, 0.7070]
      - [Fine-tuned mBERT, Portuguese, 0.6803]
