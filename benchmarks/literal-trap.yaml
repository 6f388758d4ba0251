# Does a model pick an idiom's meaning, or its literal translation? --data takes any corpus with literal translations.
task: literal-trap
data:
  path: starter/idioms.csv
  cross_validation: 3  # So that every idiom is tested, also by a variant that trains.
# By likelihood, the shorter option would win, and that is mostly the literal one.
choice: {format: letters}
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants:
  - zero_shot
  - {name: without_picture, base: zero_shot, set: {data.without_pictures: true}}
