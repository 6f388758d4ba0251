# Every public test set, ending in one table of models by set: idiomgrid run suite --set 'models=[MODEL]'
task: choice
include: [fig-qa, mabl, impli, semeval-2022]
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
