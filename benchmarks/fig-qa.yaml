# Fig-QA's dev set, scored as its authors do: the mean log-probability of the whole text, without a chat template.
task: choice
data:
  source: fig-qa
  split: {validation: 0}
chat: false
scoring: {headline: accuracy_mean}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
