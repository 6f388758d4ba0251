# MABL: pairs of metaphors like Fig-QA's, written in seven languages. It has test rows only.
task: choice
data:
  about:
    title: MABL
    asks: Which of two readings does a metaphor have, as speakers of the language wrote it?
    makers: Kabra et al., Findings of ACL 2023
    citation: kabra-etal-2023-multi
    licence: MIT
    group: other languages
  url: https://raw.githubusercontent.com/simran-khanuja/Multilingual-Fig-QA/faeb20b9a00ba8f002f22b4cf1930de8b1a255ad/
  files:
    - name: langdata/hi.csv
      sha256: e9f2def58df7a05cc31ed9f108ebc76327a14c5dfb92fa5cec2d8ccd2ed01e56
      language: hi
    - name: langdata/id.csv
      sha256: 3365b965a0a0a6e5bae5744e08e0ae634b6f36f2ddbd24a04f007fe177fc7ca3
      language: id
    - name: langdata/jv.csv
      sha256: 5494be81b92f8efe985c291191514999323119bf61c76003aa041a21cfe5a3fe
      language: jv
    - name: langdata/kn.csv
      sha256: 1eb1e4e6b5b441f48c8412c6ee7c89307654efab7d9681c436ba2a09c7e90a09
      language: kn
    - name: langdata/su.csv
      sha256: b554755f164f026d1f41526f824f372a363b00ebeb013687823cebd3db5e1650
      language: su
    - name: langdata/sw.csv
      sha256: 03cea4f39f6e7fc1f2128b45883aeebb6109973124bf6bcfa6cf6171eaa9ed58
      language: sw
    - name: langdata/yo.csv
      sha256: 4a524962174b36a4f2a2d8a8ced86e2de641808c0d717cbaf1b5cf4e044ce3ef
      language: yo
  reader: readers/twins.py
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
