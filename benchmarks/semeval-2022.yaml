# SemEval-2022 Task 2, Subtask A, dev set: is the expression idiomatic here? The prompt and the two options are ours.
task: choice
data:
  source: semeval-2022
  split: {validation: 0}
prompt: "{context}\nIn this sentence, the expression \"{idiom}\" is used"
chat: false
scoring: {headline: macro_f1}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
