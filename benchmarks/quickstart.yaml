# The whole grid on a laptop's CPU. Its 60 idioms are model-labelled and few: they are for trying the platform.
beside: [quickstart-trap]
data:
  path: quickstart.csv
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants: [zero_shot, finetune, hybrid_moe, hybrid_moe_no_ips]
training:
  epochs: 1
  batch_size: 4  # The paper's 32 would make only two steps of an epoch here.
  learning_rate: 5e-4
generation:
  max_new_tokens: 64
scoring:
  clip: {model: google/siglip-base-patch16-224, library: transformers, english_only: true}
