# IMPLI's idiom sentences with paraphrases that people wrote. Making two-way choices of them is our protocol.
task: choice
data: {source: impli}
prompt: "{context}\nIn other words:"
chat: false
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
