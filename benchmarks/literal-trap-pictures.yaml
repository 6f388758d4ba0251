# Does a picture of an idiom's words pull a model towards the literal option? Needs --data: a corpus whose column `image`
# shows each idiom's meaning, and whose column `literal_image` shows its words.
task: literal-trap
data: {cross_validation: 3, ignore: [literal_image]}
choice: {format: letters}
models: [HuggingFaceTB/SmolVLM-256M-Instruct]
variants:
  - {name: figurative_picture, base: zero_shot}
  - {name: literal_picture, base: zero_shot, set: {data.columns.image: literal_image, data.ignore: [image]}}
  - {name: without_picture, base: zero_shot, set: {data.without_pictures: true}}
