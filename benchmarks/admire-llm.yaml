# A zero-shot chat model on AdMIRe's test rows. Needs --data, and a server.
task: admire
# The id is the name that the endpoint knows the model by.
models: [{id: Qwen/Qwen2.5-VL-7B-Instruct, base_url: "http://127.0.0.1:8000/v1"}]
variants: [llm]
