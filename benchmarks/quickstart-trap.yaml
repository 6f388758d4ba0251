# The literal trap on the quickstart's test idioms, for its untrained model. `idiomgrid run` runs both.
task: literal-trap
data:
  path: quickstart.csv
  without_pictures: true  # Encoding them would take longer than all the questions.
choice: {format: letters}
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants: [zero_shot]
scoring: {headline: literal_share}
