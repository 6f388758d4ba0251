# Comics and posters from II-Bench and CII-Bench, with six readings that people wrote. 50 items give an interval of ±0.14.
task: choice
data:
  about:
    title: Image implication
    asks: What does this comic or poster imply?
    makers: Zhang and Niu, 2025, from II-Bench and CII-Bench
    citation: zhang-niu-2025-androids
    licence: MIT; the pictures belong to third parties
    group: pictures
    scored_split: published
    our_protocol: The authors show lettered options too; the instruction, and asking in every rotation, are ours.
  url: https://raw.githubusercontent.com/MING-ZCH/Let-Androids-Dream-of-Electric-Sheep/4caa5c8bb537cd7e168b3d21d3b6a81c10cf01a2/
  files:
    - name: evaluation/II-Bench.json
      sha256: f005354d969b9822a8902208a474c5d334d3a97b2c231266cf2c4b5d3d9a80ee
      split: test
      language: en
    - name: evaluation/CII-Bench.json
      sha256: a15aa7c3a202f284d9a203ffbcb5747c9df8fd482117d79f3e734b71f811373c
      split: test
      language: zh
  checksums: readers/implication.sha256
  columns:
    context: questions.0.question
    options: questions.0.options
    answer: questions.0.answer
    image: local_path
choice: {format: letters}
conditions:
  en: {data.languages: [en]}
  zh: {data.languages: [zh]}
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants: [zero_shot]
