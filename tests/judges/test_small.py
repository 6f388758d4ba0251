"""The small judges."""

import asyncio
import re
import threading

import pytest

from idiomgrid.builtin.judges.clauses import clauses
from idiomgrid.builtin.judges.iv import QaJudge
from idiomgrid.builtin.judges.tone import HYPOTHESES, NliJudge
from idiomgrid.errors import InputError, StepError
from idiomgrid.judges.engines import load_engine
from idiomgrid.plugins import PluginFiles
from idiomgrid.spec.judges import JUDGES, Judges

EXAMPLES = [
    ("to pour oil on the fire", "to make a quarrel worse than it already is"),
    ("a frog in a well", "someone who knows only their own small world and thinks it is everything"),
    ("the monkey doesn't know the taste of ginger", "an ignorant person cannot appreciate something fine"),
]
LAYOUTS = [
    "Literally: {0}. Meaning: {1}.",
    "Meaning: {1}\nLiteral translation: {0}",
    'This idiom literally translates to "{0}". It means {1}.',
    "The phrase refers to {1}. Word for word, it says {0}.",
    "This is a Thai saying. Its literal translation is '{0}', but figuratively it describes {1}. People use it a lot.",
    "**Literal meaning:** {0}\n\n**Figurative meaning:** {1}.",
    "{1} (lit. {0})",
    "It literally means {0}, and it is used to mean {1}.",
]


def verdict(engine, text):
    return asyncio.run(engine.judge(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Literally: a (red) fish. Meaning: He means it: ha.",
            ["a (red) fish.", "He means it: ha."],
        ),
        ("Literally: Who? Me. Meaning: A denial. Often a false one.", ["Who? Me.", "A denial. Often a false one."]),
        ("Literally: an owl. Somebody who is up late.", ["an owl.", "Somebody who is up late."]),
        (
            "Literally: Ow, it bit. Meaning: Odd, but it is so.",
            ["Ow, it bit.", "Odd, but it is so."],
        ),
        ('It translates as "an owl" in English. It refers to late hours', ["an owl", "late hours"]),
        ("Literal:\nan owl\nSense:\nlate hours", ["an owl", "late hours"]),
        ("... !", []),
    ],
)
def test_clauses_keep_an_answer_whole(text, expected):
    assert [text[start:end] for start, end in clauses(text)] == expected


@pytest.mark.parametrize("role", ["tone", "iv"])
def test_a_verdict_does_not_depend_on_its_batch(tmp_path, role):
    from transformers import BertForQuestionAnswering

    from tests import tiny

    folder = (tiny.bert if role == "iv" else tiny.nli)(tmp_path)
    if role == "iv":
        BertForQuestionAnswering.from_pretrained(folder).save_pretrained(folder)
    texts = [layout.format(*example) for layout in LAYOUTS for example in EXAMPLES] + ["?", "An owl.", "so. " * 400]
    cases = [(text,) for text in texts]
    settings = Judges(**{role: {"model": folder} | ({} if role == "iv" else {"threshold": 0.3})}).by_role[role]
    model, passes = settings.load(), []
    model.model.register_forward_hook(lambda *_: passes.append(1))
    together, fewer = JUDGES[role].read(model, settings, cases), len(passes)
    alone = [JUDGES[role].read(model, settings, [case])[0] for case in cases]
    assert fewer < (len(passes) - fewer) / 2 and len({each.get("raw") for each in alone}) > 10

    def numbers(verdict):
        return [float(number) for number in re.findall(r"-?\d+\.\d+(?:e-\d+)?", verdict.get("raw", ""))]

    for one, other in zip(together, alone, strict=True):
        assert numbers(one) == pytest.approx(numbers(other), abs=2e-4, rel=1e-5)
        assert all(one[name] == other[name] for name in JUDGES[role].Answer.model_fields)


def test_the_meaning_judge_reads_other_languages_with_its_multilingual_model(tmp_path):
    from tests import tiny

    folders = {name: tiny.nli(tmp_path / name) for name in ("model", "multilingual_model")}
    models = Judges(meaning=folders | {"encoder": tiny.bert(tmp_path / "encoder")}).meaning.load()
    english, others = ("To die.", "To pass away."), [("To die.", "मरना"), ("Être très cher.", "Coûter un prix fou.")]
    models.nli.relations = lambda pairs: dict.fromkeys(pairs, "read in English")
    assert models.relations([english]) == {english: "read in English"}
    assert "_multilingual_nli" not in vars(models)
    found = models.relations([english, *others])
    assert found[english] == "read in English"
    assert all(0 < found[pair].entails + found[pair].contradicts < 1 for pair in others)
    assert sum(models.vectors(["To die."])["To die."] ** 2) == pytest.approx(1)


def test_cases_that_wait_share_a_batch_and_each_gets_its_own_verdict(monkeypatch):
    batches, gathered = [], threading.Event()

    def read(model, settings, cases):
        gathered.wait()
        batches.append(len(cases))
        return [{"literal": text, "meaning": ""} for (text,) in cases if text != "lost"]

    async def ask(texts):
        asked = asyncio.gather(*map(engine.judge, texts))
        await asyncio.sleep(0)
        gathered.set()
        return [each.literal for each in await asked]

    monkeypatch.setattr(QaJudge, "load", lambda self: None)
    monkeypatch.setattr(JUDGES["iv"], "read", read)
    engine, texts = load_engine("iv", QaJudge(batch_size=4)), list("abcdefghijkl")
    assert asyncio.run(ask(texts)) == texts and max(batches) == 4 and len(batches) <= 4
    with pytest.raises(StepError, match="gave 0 verdicts for 1"):
        asyncio.run(ask(["lost"]))


def test_a_small_judge_moves_to_the_device_unless_it_is_kept_off_gpus(tmp_path, monkeypatch):
    import torch

    from idiomgrid.builtin.judges import encoders
    from tests import tiny

    folder = tiny.nli(tmp_path)
    monkeypatch.setattr(encoders, "device", lambda: torch.device("meta"))
    assert [NliJudge(model=folder, gpus=gpus).load().model.device.type for gpus in (None, 0)] == ["meta", "cpu"]
    monkeypatch.setattr(encoders, "device", lambda: torch.device("cpu"))
    with pytest.raises(StepError, match="sees no GPU"):
        NliJudge(model=folder, gpus=1).load()


@pytest.mark.parametrize(
    ("written", "free", "reserved", "told"),
    [
        ({}, 1, 1, None),
        ({}, 0.5, 0, 0),
        ({"replicas": 2}, 1, 0, 0),
        ({"gpus": 0}, 4, 0, 0),
        ({"gpus": 0.5}, 0, 0.5, 0.5),
    ],
)
def test_a_replica_takes_a_free_gpu_and_uses_none_that_it_has_not_reserved(written, free, reserved, told):
    from idiomgrid.cluster.serve import hosting_of

    hosting = hosting_of({"tone": NliJudge(**written)}, PluginFiles(), free)
    assert (hosting.gpus, hosting.make.args[1]["tone"].gpus) == (reserved, told)


@pytest.fixture(scope="module")
def qa():
    return load_engine("iv", QaJudge())


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_iv_judge_reads_many_layouts(qa, layout):
    found = [verdict(qa, layout.format(*example)) for example in EXAMPLES]
    assert [(each.literal, each.meaning.rstrip(".")) for each in found] == EXAMPLES


@pytest.mark.slow
def test_the_iv_judge_invents_nothing(qa):
    texts = ["Literally: a frog in a well", "It means to make a quarrel worse", "?"]
    found = [(each.literal, each.meaning) for each in (verdict(qa, text) for text in texts)]
    assert found == [("a frog in a well", ""), ("", "to make a quarrel worse"), ("", "")]
    assert verdict(qa, "Literally: an owl. Meaning: up late.\n" + "And so on. " * 300).literal == "an owl"


@pytest.mark.slow
def test_the_tone_judge_agrees_with_the_zero_shot_pipeline(tmp_path):
    from transformers import pipeline

    from tests import tiny

    folder = tiny.nli(tmp_path)
    engine, reference = (
        load_engine("tone", NliJudge(model=folder, threshold=0.9)),
        pipeline("zero-shot-classification", folder),
    )
    for text in ("A lie.", "আকাশ কুসুম"):
        ranked = reference(text, list(HYPOTHESES.values()), hypothesis_template="{}")
        kept = {
            label for label, p in zip(ranked["labels"], ranked["scores"], strict=True) if p >= 0.9 * ranked["scores"][0]
        }
        assert {HYPOTHESES[tone] for tone in verdict(engine, text).tones} == kept
    assert verdict(engine, "long " * 4000).tones


@pytest.mark.slow
@pytest.mark.parametrize(("role", "judge"), [("tone", NliJudge), ("iv", QaJudge)])
def test_a_model_with_an_untrained_head_is_refused(tmp_path, role, judge):
    from tests import tiny

    with pytest.raises(InputError, match=f"judges.{role}.model"):
        load_engine(role, judge(model=tiny.bert(tmp_path)))
