# Every public test set, ending in one table of models by set: idiomgrid run suite --set 'models=[MODEL]'
task: choice
include: [fig-qa, impli, narratives, mabl, semeval-2022, bluck, thai-idioms, columbus, implication, admire-choice]
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
