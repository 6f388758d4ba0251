# The learning rate for `hybrid-moe-test`. Run it for each trained variant: --only variant=finetune
benchmark: hybrid-moe-test
set:
  seeds: [0]
  scoring.baselines: none
space:
  training.learning_rate: [2.0e-4, 1.0e-3]
metric: validation_loss
