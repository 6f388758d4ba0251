# BLUCK's Bengali idioms and proverbs. Many questions ask "which of these", so the options are shown.
task: choice
data:
  about:
    title: BLUCK
    asks: What does this Bengali idiom or proverb mean, or which one means this?
    makers: Kabir et al., BLP-2025
    citation: kabir-etal-2025-bluck
    licence: none stated
    group: other languages
    scored_split: published
    our_protocol: The instruction, and asking in every rotation, are ours.
  url: https://raw.githubusercontent.com/minhaj1403/bluck/35f702db14eda56905049e214fc4dfa47d00e245/
  files:
    - name: bn_dataset/Semantics/Idioms.csv
      sha256: 0b545dd24e9b058351320958d6adf085510e99b9e48e9a0b26185e427b1f428f
      split: test
      subset: idioms
    - name: bn_dataset/Semantics/Proverbs.csv
      sha256: 0f1ce0c63b1fc86b4f3f5ed13906082dc1ce1834d33a5a9067710f467e1320ae
      split: test
      subset: proverbs
  language: bn
  columns: {context: question, options: [a, b, c, d]}
choice: {format: letters}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
