import argparse

import pytest

from idiomgrid.api.tasks.prompts import Prompts, check_prompt
from idiomgrid.api.tasks.settings import Prompting, Shots
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.cli import main, options
from idiomgrid.errors import InputError
from tests import grids

TRAIN = [Idiom(id=str(row), language="hi", idiom=f"idiom {row}", meaning=f"meaning {row}") for row in range(8)]


def prompts(seed=0, count=3, train=TRAIN):
    return Prompts(Prompting(task="explain", prompt="{text}?", shots=Shots(count=count, seed=seed)), train)


def test_shots_follow_from_the_seed_and_never_show_the_items_own_idiom():
    item = Idiom(id="x", language="hi", idiom="another", meaning="m")
    shots = prompts().of(item).shots
    assert len(shots) == 3
    assert shots == prompts(train=TRAIN[::-1]).of(item).shots != prompts(seed=1).of(item).shots
    assert set(shots) <= {(f"idiom {row}?", f"meaning {row}") for row in range(8)}
    respelt = item.model_copy(update={"idiom": shots[0][0].upper()})
    assert prompts().of(respelt).shots[:2] == shots[1:]
    with pytest.raises(InputError, match="only 7 rows"):
        prompts(count=8).of(respelt)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{text} means {meaning}", "is the answer"),
        ("{text.__class__}", "no record has the field"),
        ("{txet}", "did you mean 'text'"),
        ("In {language}", "it needs {text}"),
        ("{text", "literal brace"),
    ],
)
def test_a_template_that_cannot_work_is_refused(template, message):
    with pytest.raises(InputError, match=message):
        check_prompt(template, TRAIN, ["meaning"])


@pytest.mark.parametrize("text", ["Idiom: {text}", "{text} # what?", "{text}", '"A" or "B": {text} "C"', "[x] {text}"])
def test_a_prompt_on_the_command_line_is_taken_as_typed(text):
    assert options.overrides(argparse.Namespace(set=[("prompt", text)])) == {"prompt": text}


def test_a_quoted_prompt_is_yaml():
    assert options.overrides(argparse.Namespace(set=[("prompt", r'"A:\n{text}"')])) == {"prompt": "A:\n{text}"}


@pytest.mark.parametrize(
    ("chat", "shown"),
    [
        (
            "true",
            "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHindi, {shot}<|im_end|>\n"
            "<|im_start|>assistant\n{answer}<|im_end|>\n"
            "<|im_start|>user\nHindi, topic 0: idiom 0<|im_end|>\n<|im_start|>assistant\n",
        ),
        ("false", "Be brief.\n\nHindi, {shot}\n{answer}\n\nHindi, topic 0: idiom 0\n"),
    ],
)
def test_the_model_reads_the_system_prompt_the_shots_and_the_users_columns(benchmark, capsys, chat, shown):
    settings = ["prompt={language}, {the.topic}: {text}", "system_prompt=Be brief.", "shots=1", f"chat={chat}"]
    command = ["data", "explain", str(benchmark.parent / "idioms.csv"), "--benchmark", str(benchmark), "--show-prompt"]
    assert main([*command, *(part for setting in settings for part in ("--set", setting))]) == 0
    possible = [
        shown.format(shot=f"topic {row % 3}: idiom {row}", answer=f"{'far ' * (row % 4)}ahead {row}")
        + "⟦ahead 0<|im_end|>⟧\n"
        for row in range(1, 20)
    ]
    assert capsys.readouterr().out in possible


def test_only_the_columns_in_the_prompt_decide_the_answers(benchmark, store, run):
    settings, file = {"prompt": "{text} {the.topic}"}, benchmark.parent / "idioms.csv"
    before = grids.predictions(store, run(**settings)["zero_shot"])
    file.write_text(file.read_text().replace("note", "changed"))
    assert "predictions" not in grids.to_do(benchmark, store, **settings)
    file.write_text(file.read_text().replace("topic ", "SUBJECT #"))
    assert grids.predictions(store, run(**settings)["zero_shot"]) != before
