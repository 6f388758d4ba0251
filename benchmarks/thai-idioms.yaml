# No Thai test set is public, so these questions are made from a dictionary.
task: choice
data:
  about:
    title: Thai idioms
    asks: Which English meaning has this Thai idiom?
    makers: English Wiktionary's contributors, extracted by Vuizur
    licence: CC BY-SA 3.0
    group: other languages
    scored_split: dictionary
    our_protocol: We make the questions; the decoys are other idioms' meanings, of like form and length.
  url: https://raw.githubusercontent.com/Vuizur/Wiktionary-Dictionaries/be0cfb8d614470bc8b9d9006ddff8b921cd5c2e3/
  files:
    - name: Thai-English Wiktionary dictionary.tsv
      sha256: dcfd776d5a1ec116130540622a2b17057ff787726eb4ade33263a116553b0aa3
  reader: readers/thai_idioms.py
prompt: "The Thai idiom \"{context}\" means:"
chat: false
choice: {format: continuation}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
