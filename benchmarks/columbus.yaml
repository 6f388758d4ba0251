# COLUMBUS: rebus pictures of English phrases, which a program drew. Puzzles of text and with icons have a board each.
task: choice
data:
  about:
    title: COLUMBUS
    asks: Which phrase does this rebus show?
    makers: Kraaijveld et al., 2024
    citation: kraaijveld-etal-2025-columbus
    licence: MIT
    group: pictures
    scored_split: published
    our_protocol: The authors show lettered options too; the wording, and asking in every rotation, are ours.
  url: https://raw.githubusercontent.com/koen-47/COLUMBUS/c0d4ee6d8a28d66c21f4891f757eaada9c1121e0/
  files:
    - name: benchmark.json
      sha256: 8b95df19102ef9a287f0aa64eebeee777b0c50b678ee14953211ede92d47daff
      split: test
  checksums: readers/columbus.sha256
  reader: readers/columbus.py
choice: {format: letters}
conditions:
  text: {data.subset: text}
  icon: {data.subset: icon}
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants: [zero_shot]
