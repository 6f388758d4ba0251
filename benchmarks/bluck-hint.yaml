# A control, not a test: BLUCK with the answer as a hint. Copying solves it, so it checks the path from file to score.
task: choice
data:
  name: bluck
  about:
    title: BLUCK with a hint
    makers: Kabir et al., BLP-2025
    citation: kabir-etal-2025-bluck
    licence: none stated
    our_protocol: The prompt shows the right option.
  url: https://raw.githubusercontent.com/minhaj1403/bluck/35f702db14eda56905049e214fc4dfa47d00e245/
  files:
    - name: bn_dataset/Semantics/Idioms.csv
      sha256: 0b545dd24e9b058351320958d6adf085510e99b9e48e9a0b26185e427b1f428f
    - name: bn_dataset/Semantics/Proverbs.csv
      sha256: 0f1ce0c63b1fc86b4f3f5ed13906082dc1ce1834d33a5a9067710f467e1320ae
  reader: readers/bluck_hint.py
prompt: "Hint: {hint}\n{context}\nAnswer:"
chat: false
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
