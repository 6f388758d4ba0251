"""A model cache of tiny checkpoints under hub names, so that a store names no folder and is planned without them."""

from functools import partial

COMMIT = "1" * 40


def tiny_hub(folder):
    """Gives the environment in which `tiny/vlm` and the others load."""
    import transformers

    from tests import tiny

    reader = partial(tiny._encoder, model_class=transformers.BertForQuestionAnswering)
    makers = {"vlm": tiny.smolvlm, "lm": tiny.causal_lm, "vit": tiny.vit, "bert": tiny.bert, "nli": tiny.nli}
    for name, make in (makers | {"qa": reader}).items():
        model = folder / f"models--tiny--{name}"
        make(model / "snapshots" / COMMIT)
        (model / "refs").mkdir()
        (model / "refs" / "main").write_text(COMMIT)
    return {"HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "1"}
