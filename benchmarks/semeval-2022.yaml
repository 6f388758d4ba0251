# SemEval-2022 Task 2, Subtask A, dev set: is the expression idiomatic here?
task: choice
data:
  about:
    title: SemEval-2022 Task 2A
    asks: Is this expression used figuratively here?
    makers: Tayyar Madabushi et al., SemEval-2022
    citation: tayyar-madabushi-etal-2022-semeval
    licence: GPL-3.0
    group: other languages
    scored_split: dev
    our_protocol: The task is to classify; the prompt and its two options are ours.
  url: https://raw.githubusercontent.com/H-TayyarMadabushi/SemEval_2022_Task2-idiomaticity/872625c8f9c5d656b7866ff063a2ab0238ac4c80/
  files:
    - name: SubTaskA/Data/dev.csv
      sha256: 360cac1db795515defc7402a1450ae813f96a546aebf7711c1aa910e35ddea8e
    - name: SubTaskA/Data/dev_gold.csv
      sha256: 57415fc19408ab3cc24a65d43868f2b07fd5e6957070f641dee4af13babf38f9
    - name: SubTaskA/Data/train_zero_shot.csv
      sha256: 4bfe249d769760fb4df417f293df28add40ae3c8bfc085e1d8d16284598875d1
      split: train
  reader: readers/semeval_2022.py
  split: {validation: 0}
prompt: "{context}\nIn this sentence, the expression \"{idiom}\" is used"
chat: false
# A model's liking for one of the two words cancels. It is measured on train rows, without their labels.
scoring: {headline: macro_f1_pmi}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
