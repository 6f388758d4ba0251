# Stories that end in a figure of speech. Dev is scored, since the published test labels are dummies.
task: choice
data:
  about:
    title: Figurative narratives
    asks: How does a story go on after an idiom or a simile?
    makers: Chakrabarty, Choi and Shwartz, TACL 2022
    citation: chakrabarty-etal-2022-rocket
    licence: MIT
    group: English text
    scored_split: dev
    our_protocol: We drop the marks around the idiom, and score each continuation's likelihood per character.
  url: https://raw.githubusercontent.com/tuhinjubcse/FigurativeNarrativeBenchmark/9640095ed599d70d5a2e612d4731c2c27ef59015/
  files:
    - name: data/idiom/dev.jsonl
      sha256: b62e93ea8cc27cf19e131b0db8d227278be70c1582b72da5d7ed64c3e75395fa
      subset: idiom
    - name: data/idiom/train.jsonl
      sha256: 8eb66b4868e87c80a804410ae6dd8fbb8307620c6580d15c6b616396cb10ebb2
      split: train
      subset: idiom
    - name: data/simile/dev.jsonl
      sha256: 74402e1980641aea9a9239b7c575bbd78e0be61252bf1df362e13aa513818aaa
      subset: simile
    - name: data/simile/train.jsonl
      sha256: 6165f2c2b882a90f9db55fb4caa803b7fb009067b4bcfa3a59203e3c66e23bb7
      split: train
      subset: simile
  reader: readers/narratives.py
  split: {validation: 0}
chat: false
scoring: {headline: accuracy_norm}
conditions:
  idiom: {data.subset: idiom}
  simile: {data.subset: simile}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
