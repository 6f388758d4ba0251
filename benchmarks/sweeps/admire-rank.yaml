# IdiomRanker-X's LoRA rank. Needs --data.
benchmark: admire
set:
  variants: [idiomranker_x]
space:
  lora.rank: [4, 16, 64]
metric: dcg
