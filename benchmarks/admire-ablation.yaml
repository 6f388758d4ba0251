# IdiomRanker-X with each of its four changes undone in turn. Needs --data, and a GPU.
task: admire
models: [joeddav/xlm-roberta-large-xnli]
variants: [idiomranker_x]
seeds: [0, 1, 2]
lora: {rank: 16, alpha: 32}
training:
  {epochs: 10, keep: best, weight_decay: 0.01, learning_rate: 1.0e-4, batch_size: 16, schedule: linear, warmup: 0.1}
conditions:
  all-four: {}
  mbert: {models: [google-bert/bert-base-multilingual-cased]}
  # Full tuning takes the submitted system's learning rate.
  no-lora: {admire.idiomranker.lora: false, training.learning_rate: 2.0e-5}
  english-only: {admire.train_on: [train, dev], admire.train_languages: [en]}
  random-negatives: {admire.idiomranker.negative: random}
