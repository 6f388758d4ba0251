# Rankers for AdMIRe 2's languages, trained on AdMIRe 1's English rows and, where the data has them, its Portuguese
# ones. Needs --data. Then `idiomgrid rank submission_*.tsv --to submission.zip --only benchmark=admire-multilingual
# --only variant=sense_first`.
task: admire
models: [sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2]
variants: [similarity, sense_first]
admire:
  train_languages: [en, pt]
  sense_first: {usage_encoder: FacebookAI/xlm-roberta-base}
