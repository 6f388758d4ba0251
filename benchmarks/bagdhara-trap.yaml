# The literal trap on Bagdhara's Bengali idioms, with English options. Needs --data.
task: literal-trap
data:
  about:
    title: Bagdhara, literal trap
    asks: Which is this Bengali idiom's meaning, and not its literal translation?
    makers: Sakhawat et al., LREC 2026
    licence: CC BY-SA 4.0
    our_protocol: We make the questions, from the idioms that have an English literal translation.
  reader: readers/bagdhara.py
  cross_validation: 3
choice: {format: letters}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
