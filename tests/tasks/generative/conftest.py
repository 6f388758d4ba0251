import pytest

from tests import grids, tiny


@pytest.fixture(scope="session")
def language_model(tmp_path_factory):
    return tiny.causal_lm(tmp_path_factory.mktemp("lm"))


@pytest.fixture
def benchmark(tmp_path, language_model):
    """Text only, with two columns of the user's own."""
    rows = [f"idiom {row},hi,{'far ' * (row % 4)}ahead {row},topic {row % 3},note" for row in range(20)]
    (tmp_path / "idioms.csv").write_text("\n".join(["idiom,language,meaning,the.topic,remark", *rows]))
    (tmp_path / "b.yaml").write_text(
        f"data: {{path: idioms.csv}}\nmodels: [{language_model}]\nvariants: [zero_shot]\n"
        "training: {epochs: 1, batch_size: 8}\ngeneration: {max_new_tokens: 6}\nscoring: {metrics: [chrf]}"
    )
    return tmp_path / "b.yaml"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def run(benchmark, store):
    return lambda **changes: grids.run_here(benchmark, store, **changes)
