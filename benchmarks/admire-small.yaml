# IdiomRanker-X and its ablations on an encoder that a CPU can train, cross-validated by compound. Needs --data.
# The encoder has no ranking head, so whatever it gets above chance it has learned here.
task: admire
models: [sentence-transformers/all-MiniLM-L6-v2]
variants: [idiomranker_x]
admire:
  cross_validation: 2
  idiomranker: {max_tokens: 48, trained_folds: 1}
lora: {rank: 16, alpha: 32}
training: {epochs: 8, weight_decay: 0.01, learning_rate: 1.0e-3, batch_size: 8}
