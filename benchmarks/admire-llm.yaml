# A zero-shot chat model on AdMIRe's test rows. Needs --data and --set admire.llm.base_url=URL.
task: admire
models: [Qwen/Qwen2.5-VL-7B-Instruct] # The name that the endpoint knows the model by.
variants: [llm]
