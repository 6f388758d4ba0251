# Five-fold cross-validation by compound, over train, dev, test and, if the data has them, the extended rows.
# Each seed is a shuffle. Needs --data.
task: admire
models: [sentence-transformers/all-mpnet-base-v2]
variants: [similarity, sense_first, sense_first_vision, gloss_first, gloss_first_vision]
seeds: [0, 1, 2]
data: {cross_validation: 5}
admire: {fold_extended: true}
