# MABL: pairs of metaphors like Fig-QA's, written in seven languages. It has test rows only.
task: choice
data: {source: mabl}
chat: false
conditions:
  hi: {data.languages: [hi]}
  id: {data.languages: [id]}
  jv: {data.languages: [jv]}
  kn: {data.languages: [kn]}
  su: {data.languages: [su]}
  sw: {data.languages: [sw]}
  yo: {data.languages: [yo]}
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
