# IdiomRanker-X and its ablations on an encoder that a CPU can train, cross-validated by compound. Needs --data.
# The encoder has no ranking head, so whatever it gets above chance it has learned here.
task: admire
models: [sentence-transformers/all-MiniLM-L6-v2]
variants:
  - idiomranker_x
  - {name: random_negatives, base: idiomranker_x, set: {admire.idiomranker.negative: random}}
  - {name: full_tuning, base: idiomranker_x, set: {admire.idiomranker.lora: false, training.learning_rate: 1.0e-4}}
  - {name: ensemble, base: idiomranker_x, set: {admire.idiomranker.trained_folds: 3}}
data: {cross_validation: 2}
admire:
  idiomranker: {max_tokens: 48, trained_folds: 1}
lora: {rank: 16, alpha: 32}
training: {epochs: 6, weight_decay: 0.01, learning_rate: 1.0e-3, batch_size: 8}
