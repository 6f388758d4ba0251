# AdMIRe's official splits: train on train and dev, evaluate on test. Needs --data.
# The two IdiomRankers take hours on a CPU; the others take minutes.
task: admire
variants:
  [similarity, sense_first, sense_first_vision, gloss_first, gloss_first_vision, idiomranker_submitted, idiomranker_x]
models:
  - id: sentence-transformers/all-mpnet-base-v2
    variants: [similarity, sense_first, sense_first_vision, gloss_first, gloss_first_vision]
  - id: google-bert/bert-base-multilingual-cased
    variants: [idiomranker_submitted]
    set:
      training.epochs: 2
      training.learning_rate: 2.0e-5
      training.batch_size: 8
      training.schedule: linear
      training.warmup: 0.1
  - id: joeddav/xlm-roberta-large-xnli
    variants: [idiomranker_x]
    set:
      training.epochs: 10
      training.learning_rate: 1.0e-4
      training.batch_size: 16
      training.schedule: linear
      training.warmup: 0.1
lora: {rank: 16, alpha: 32}
training: {keep: best, weight_decay: 0.01}
