"""The routes of vLLM's server that we use, on transformers and PEFT. test_vllm.py puts a real one to the same tests.

As a program it takes the place of `python -m vllm.entrypoints.cli.main serve`.
"""

import base64
import io
import json
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Routes:
    scores_next_tokens = True
    """Older servers ignore `logprob_token_ids`."""

    def __init__(self, folder):
        import transformers as hf

        sees = hasattr(hf.AutoConfig.from_pretrained(folder), "vision_config")
        self.load = lambda: (hf.AutoModelForImageTextToText if sees else hf.AutoModelForCausalLM).from_pretrained(
            folder
        )
        self.processor = (hf.AutoProcessor if sees else hf.AutoTokenizer).from_pretrained(folder)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        self.base, self.adapted, self.calls, self.lock = self.load(), {}, [], threading.Lock()

    def tokenize(self, body):
        return {"tokens": self._inputs(body)["input_ids"][0].tolist()}

    def detokenize(self, body):
        return {"prompt": self.tokenizer.decode(body["tokens"])}

    def load_lora_adapter(self, body):
        from peft import PeftModel

        self.adapted[body["lora_name"]] = PeftModel.from_pretrained(self.load(), body["lora_path"])

    def unload_lora_adapter(self, body):
        del self.adapted[body["lora_name"]]

    def completions(self, body):
        import torch

        model, inputs = self.adapted.get(body["model"], self.base), self._inputs(body)
        ids = inputs["input_ids"][0].tolist()
        if "prompt_logprobs" in body:
            with torch.no_grad():
                table = model(**inputs).logits[0].log_softmax(-1)
            found = [{token: {"logprob": float(row[token])}} for row, token in zip(table, ids[1:], strict=False)]
            scored = {"prompt_token_ids": ids, "prompt_logprobs": [None, *found]}
            asked = body.get("logprob_token_ids", ()) if self.scores_next_tokens else ()
            named = {f"token_id:{token}": float(table[-1, token]) for token in asked}
            if "messages" not in body:
                return {"choices": [scored | {"logprobs": {"top_logprobs": [named]}}]}
            listed = [{"token": token, "logprob": value} for token, value in named.items()]
            return scored | {"choices": [{"logprobs": {"content": [{"top_logprobs": listed}]}}]}
        ends = [self.tokenizer.eos_token_id, *body.get("stop_token_ids", ())]
        limit = body["max_tokens"]
        new = model.generate(**inputs, max_new_tokens=limit, do_sample=False, eos_token_id=ends)[0, len(ids) :].tolist()
        stopped = new[-1] in ends
        text = self.tokenizer.decode(
            new[: len(new) - stopped], skip_special_tokens=body.get("skip_special_tokens", True)
        )
        said = {"message": {"content": text}} if "messages" in body else {"text": text}
        return {"choices": [said | {"finish_reason": "stop" if stopped else "length"}]}

    def _inputs(self, body):
        import torch
        from PIL import Image

        if "messages" not in body:
            ids = body["prompt"]
            if isinstance(ids, str):
                ids = self.tokenizer.encode(ids, add_special_tokens=body.get("add_special_tokens", True))
            return {"input_ids": torch.tensor([ids])}
        pictures = []
        for message in body["messages"]:
            for part in message["content"] if isinstance(message["content"], list) else ():
                if part["type"] == "image_url":
                    pictures.append(Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].split(",")[1]))))
                    part["type"] = "image"
        if not (template := body.get("chat_template") or self.processor.chat_template):
            raise ValueError("you must provide a chat template if the tokenizer does not define one")
        text = self.tokenizer.apply_chat_template(
            body["messages"],
            chat_template=template,
            tokenize=False,
            add_generation_prompt=body.get("add_generation_prompt", True),
            continue_final_message=body.get("continue_final_message", False),
            **body.get("chat_template_kwargs", {}),
        )
        options = {"add_special_tokens": body.get("add_special_tokens", False), "return_tensors": "pt"}
        if pictures:
            return self.processor(text=[text], images=[pictures], **options, **body.get("mm_processor_kwargs", {}))
        return self.tokenizer([text], **options)


@contextmanager
def fake_vllm(folder, port=0, key=None):
    """Gives the base URL, and the list of the paths that were called."""
    routes = Routes(folder)
    paths = {"/tokenize", "/detokenize", "/v1/completions", "/v1/chat/completions"}
    paths |= {"/v1/load_lora_adapter", "/v1/unload_lora_adapter"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, {})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            routes.calls.append(self.path)
            if self.path not in paths or (key and self.headers["Authorization"] != f"Bearer {key}"):
                return self.reply(401 if self.path in paths else 404, {})
            try:
                with routes.lock:
                    return self.reply(200, getattr(routes, self.path.rpartition("/")[2])(body))
            except ValueError as error:
                return self.reply(400, {"error": {"message": str(error)}})

        def reply(self, status, content):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 512

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", routes.calls
        finally:
            server.shutdown()


def interpreter(folder):
    """What a model's `python` names, to have this server started for it. Each start adds a line to `starts`."""
    path = folder / "python"
    path.write_text(
        f'#!/bin/sh\n[ "$1" = -c ] && exit\necho >> {folder}/starts\nexec {sys.executable} {__file__} "$@"\n'
    )
    path.chmod(0o755)
    return str(path)


if __name__ == "__main__":
    [port] = [int(argument.partition("=")[2]) for argument in sys.argv if argument.startswith("--port=")]
    with fake_vllm(sys.argv[sys.argv.index("serve") + 1], port, os.environ["VLLM_API_KEY"]):
        threading.Event().wait()
