# IMPLI's idiom sentences, with paraphrases that people wrote.
task: choice
data:
  about:
    title: IMPLI
    asks: Which paraphrase follows from a sentence with an idiom?
    makers: Stowe et al., ACL 2022
    citation: stowe-etal-2022-impli
    licence: Apache-2.0
    group: English text
    scored_split: hand-written
    our_protocol: The authors judge each paraphrase alone; we set the one that follows against one that does not.
  url: https://raw.githubusercontent.com/UKPLab/acl2022-impli/d43c272c895c773b311018d51ab65f592c6699bb/
  files:
    - name: idioms/manual_e.tsv
      sha256: 542c23cfba5cd40d043777927ab44f44515f7766a21676f254ea85109c298dc5
    - name: idioms/manual_ne.tsv
      sha256: cfc0104a897631d77747df1f98ed37c2bb619a89a60bbf03f649462ee0a92214
    - name: idioms/manual_antonyms_ne.tsv
      sha256: f7803d1cdcc6f7af00a9c9a7e2bcc7fd96206f7f888ab8b98950a78247de3ce2
  reader: readers/impli.py
prompt: "{context}\nIn other words:"
chat: false
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
variants: [zero_shot]
