# Five examples in the prompt, against LoRA and DoRA. Sized for a CPU and about 100 idioms. Needs --data.
data:
  split: {train: 0.6, validation: 0, test: 0.4}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants:
  - zero_shot
  - {name: five_shot, base: zero_shot, set: {shots: 5}}
  - {name: lora, base: finetune}
  - {name: dora, base: finetune, set: {lora.use_dora: true}}
training: {epochs: 1, batch_size: 4, learning_rate: 5e-4}
generation: {max_new_tokens: 48}
scoring:
  metrics: [understood, match, recognition, rougeL]
