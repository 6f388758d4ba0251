import json
import re

import pytest

from idiomgrid.errors import InputError
from idiomgrid.judges.memory import RESERVE_GIB, check_fit, serving_gib
from idiomgrid.models.sizes import size_of
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.loading import overridden, parse_yaml

PAPER = {"tone": {"engine": "vllm"}, "iv": {"engine": "vllm"}}


def test_the_default_tone_judge_is_estimated_at_its_weights_and_one_full_text():
    judge = Judges(**PAPER).tone
    # 14.77 billion parameters in bf16; and 48 layers of 8 heads of 128 for keys and for values, over 8,192 tokens.
    expected = (2 * 14.77e9 + 2 * 48 * 8 * 128 * 2 * 8192) / 2**30
    assert serving_gib(size_of(judge.model), judge) - RESERVE_GIB == pytest.approx(expected, rel=0.01)


def test_on_24_gib_it_is_refused_with_settings_that_fit():
    with pytest.raises(InputError, match=r"the tone judge, .* needs about 31 GiB") as refusal:
        check_fit(Judges(**PAPER), 24)
    [problem] = refusal.value.problems
    remedies = re.findall(r"judges\.(tone\.\w+)=(\S+?)\.? ", problem)
    assert [name for name, _ in remedies] == ["tone.arguments", "tone.tensor_parallel", "tone.engine", "tone.engine"]
    for name, value in remedies[:3]:
        check_fit(Judges(**overridden(PAPER, {name: parse_yaml(value, name)})), 24)


def test_a_part_of_a_card_is_a_part_of_its_memory():
    check_fit(Judges(iv={"engine": "vllm", "gpus": 0.5}), 48)
    with pytest.raises(InputError, match=r"judges\.iv\.gpus=1"):
        check_fit(Judges(iv={"engine": "vllm", "gpus": 0.5}), 24)


def test_what_takes_no_gpu_here_or_lays_out_its_own_memory_is_not_refused():
    own = [{"engine": "vllm"} | each for each in ({"gpus": 0}, {"arguments": ["--cpu-offload-gb=20"]})]
    for judges in (Judges(), Judges(url="http://127.0.0.1", **PAPER), *(Judges(tone=each) for each in own)):
        check_fit(judges, 24)


def test_a_model_is_sized_from_its_configuration(tmp_path):
    config = {"model_type": "qwen2", "hidden_size": 5120, "num_hidden_layers": 48, "intermediate_size": 13824}
    config |= {"num_attention_heads": 40, "num_key_value_heads": 8}
    judges = Judges(tone=None, iv={"engine": "vllm", "model": str(tmp_path)})
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="the iv judge"):
        check_fit(judges, 24)
    (tmp_path / "config.json").write_text(json.dumps(config | {"quantization_config": {"quant_method": "awq"}}))
    check_fit(judges, 24)
