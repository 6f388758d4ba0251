# A row is system, setting, then one figure for each metric. People have no likelihoods: theirs is the share they got right.
source: Liu, Cui, Zheng and Neubig, NAACL 2022
tables:
  - title: Fig-QA test set, whose labels are not public (we score dev)
    task: choice
    benchmark: fig-qa
    metrics: [accuracy_mean]
    rows:
      - [GPT-2, zero-shot, 0.5401]
      - [People, "-", 0.9442]
