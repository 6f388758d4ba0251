# IdiomRanker-X and its ablations on an encoder that a CPU can train, cross-validated by compound. Needs --data.
# The encoder keeps its ranking head, and `cross_encoder` shows what that gets untrained.
task: admire
models: [cross-encoder/ms-marco-MiniLM-L6-v2]
variants:
  - cross_encoder
  - idiomranker_x
  - {name: without_extended, base: idiomranker_x, set: {admire.train_on: [train, dev, test]}}
  - {name: random_negatives, base: idiomranker_x, set: {admire.idiomranker.negative: random}}
  - {name: hardest_negatives, base: idiomranker_x, set: {admire.idiomranker.negative: hardest}}
  - {name: full_tuning, base: idiomranker_x, set: {admire.idiomranker.lora: false, training.learning_rate: 1.0e-4}}
  - {name: ensemble, base: idiomranker_x, set: {admire.idiomranker.trained_folds: 3}}
data: {cross_validation: 2}
admire:
  fold_extended: true
  idiomranker: {max_tokens: 112, trained_folds: 1}
lora: {rank: 16, alpha: 32}
training: {epochs: 4, weight_decay: 0.01, learning_rate: 1.0e-3, batch_size: 8, schedule: linear, warmup: 0.1}
