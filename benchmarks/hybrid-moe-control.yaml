# A positive control: a text-only model gets real pictures through HybridMoE's soft tokens alone.
# `hybrid_moe` must leave the floor; `finetune` and `shuffled` must not. Needs --data: AdMIRe's archive.
task: choice
data:
  about:
    title: AdMIRe's pictures by sense
    asks: Does this picture show a compound's literal or its figurative sense?
    makers: Pickard et al., SemEval-2025
    citation: pickard-etal-2025-semeval
    licence: reported as CC BY 4.0
    our_protocol: The questions are ours, two for each compound.
  files:
    - name: train/subtask_a_train.tsv
      sha256: 3ab77927127d3e495863b65604d45600b2cf97d71ed251e95e3af82427c86c06
    - name: dev/subtask_a_dev.tsv
      sha256: 15753d419a12f1b8833df16959b89f871bfdf72bf65c69ad5b7b1c9856e93924
    - name: test/subtask_a_test.tsv
      sha256: 5b0542f72b8093d1d8c5f3b0b914dfedef4d232c5351db6823869fe7e1063d19
  reader: readers/admire_senses.py
  cross_validation: 2
  split: {validation: 0}
chat: false
models: [{id: HuggingFaceTB/SmolLM2-135M-Instruct, sees_pictures: false}]
variants:
  - finetune
  - hybrid_moe
  - {name: shuffled, base: hybrid_moe, set: {evaluation.shuffle_pictures: true}}
training: {epochs: 6, batch_size: 16, micro_batch_size: 16}
scoring: {metrics: [accuracy]}
