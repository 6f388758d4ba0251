# AdMIRe's English rows, with the pictures as options. Needs --data: its makers' archive, doi:10.15131/shef.data.28436600.
task: choice
data:
  about:
    title: AdMIRe as a choice
    asks: Which of five pictures shows the compound as this sentence uses it?
    makers: Pickard et al., SemEval-2025
    citation: pickard-etal-2025-semeval
    licence: reported as CC BY 4.0
    group: pictures
    scored_split: train, dev and test
    our_protocol: The task is to rank; we ask for the first picture alone, and score all three splits, as test has only 15 rows.
  files:
    - name: train/subtask_a_train.tsv
      sha256: 3ab77927127d3e495863b65604d45600b2cf97d71ed251e95e3af82427c86c06
    - name: dev/subtask_a_dev.tsv
      sha256: 15753d419a12f1b8833df16959b89f871bfdf72bf65c69ad5b7b1c9856e93924
    - name: test/subtask_a_test.tsv
      sha256: 5b0542f72b8093d1d8c5f3b0b914dfedef4d232c5351db6823869fe7e1063d19
  reader: readers/admire_choice.py
prompt: "{context}\nWhich picture shows \"{idiom}\" as this sentence uses it?"
choice: {format: letters}
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants: [zero_shot]
