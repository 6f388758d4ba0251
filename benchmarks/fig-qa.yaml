# Fig-QA's dev set, scored as its authors do: the mean log-probability of the whole text, without a chat template.
task: choice
data:
  about:
    title: Fig-QA
    asks: Which of two readings does a new metaphor have?
    makers: Liu et al., NAACL 2022
    citation: liu-etal-2022-testing
    licence: MIT
    group: English text
    scored_split: dev
  url: https://raw.githubusercontent.com/nightingal3/Fig-QA/fb638f847fb6ef0f336c6f6fd71a3a5311d0b48b/
  files:
    - name: data/filtered/dev.csv
      sha256: 1de37acbec7f79bf75b2ee1c1e1194636cfd5501e6408aa236e9f08f2a574188
    - name: data/filtered/train.csv
      sha256: f57d6de4f04cf833058181bf639002d450a2788dcceb0a938440078f570cc839
      split: train
  reader: readers/twins.py
  split: {validation: 0}
chat: false
scoring: {headline: accuracy_mean}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
