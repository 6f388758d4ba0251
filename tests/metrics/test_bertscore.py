import pytest
import torch
from transformers import AutoTokenizer, T5Config, T5EncoderModel, T5ForConditionalGeneration

from idiomgrid.builtin.metrics import bertscore
from idiomgrid.builtin.metrics.bertscore import BertScore
from idiomgrid.data.scripts import unread_language
from idiomgrid.spec.base import Checkpoint
from tests import tiny

# Two pairs and their F1 from tests/test_score_function.py of github.com/Tiiiger/bert_score, which transformers 4 made.
PUBLISHED = [
    (
        "28-year-old chef found dead in San Francisco mall",
        "28-Year-Old Chef Found Dead at San Francisco Mall",
        0.983356,
    ),
    (
        "A 28-year-old chef who recently moved to San Francisco was found dead in the staircase of a local shopping "
        "center.",
        "A 28-year-old chef who had recently moved to San Francisco was found dead in the stairwell of a local mall "
        "this week.",
        0.978230,
    ),
]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    tiny.bert(folder := tmp_path_factory.mktemp("bert"))
    return str(folder)


@pytest.mark.slow
def test_roberta_gives_the_values_that_the_metrics_authors_published():
    texts, golds, published = zip(*PUBLISHED, strict=True)
    assert bertscore.f1(texts, golds, BertScore()) == pytest.approx(published, abs=1e-5)


def test_it_equals_its_library_and_takes_empty_and_long_text(encoder):
    from bert_score import score

    texts, golds = ["to tell", "a big secret is out"], ["to tell a secret", "the cat"]
    settings = BertScore(model=encoder, layer=1)
    expected = score(texts, golds, model_type=encoder, num_layers=1)[2].tolist()
    *found, empty, long = bertscore.f1([*texts, " ", "word " * 5000], [*golds, "gold", "gold"], settings)
    assert found == pytest.approx(expected, abs=1e-5)
    assert empty == 0 < long < 1


def test_each_text_gets_its_best_reference(encoder):
    settings = BertScore(model=encoder)
    [[first, second], [third, _]] = bertscore.best_f1([["a", "b"], ["c", ""]], [["c d", "a"], ["e"]], settings)
    alone = bertscore.f1(["b", "c", "c"], ["e", "c d", "a"], settings)
    assert [first, second, third] == pytest.approx([1, alone[0], max(alone[1:])], abs=1e-5)


def test_t5_is_scored_by_its_encoder(tmp_path, encoder):
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    tokenizer.save_pretrained(tmp_path)
    config = T5Config(vocab_size=len(tokenizer), d_model=16, d_kv=8, d_ff=16, num_layers=2, num_heads=2)
    T5ForConditionalGeneration(config).save_pretrained(tmp_path)
    pair = ["to tell", "a big secret"]
    [found] = bertscore.f1(pair[:1], pair[1:], BertScore(model=str(tmp_path), layer=1))

    model, ids = T5EncoderModel.from_pretrained(tmp_path, num_layers=1), [tokenizer.encode(text) for text in pair]
    text, gold = (torch.nn.functional.normalize(model(torch.tensor([one]))[0][0]) for one in ids)
    counted = [[id_ not in (tokenizer.cls_token_id, tokenizer.sep_token_id) for id_ in one] for one in ids]
    precision, recall = ((text @ gold.T).amax(1 - side)[counted[side]].mean().item() for side in (0, 1))
    assert found == pytest.approx(2 * precision * recall / (precision + recall), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "unread"),
    [
        ("FacebookAI/roberta-large", ["Devanagari", "Thai", "Chinese or Japanese", None]),
        ("sentence-transformers/all-mpnet-base-v2", ["Devanagari", "Thai", "Chinese or Japanese", None]),
        ("google-bert/bert-base-multilingual-cased", [None] * 4),
    ],
)
def test_an_english_encoder_is_told_by_its_vocabulary(model, unread):
    texts = ["किसी बात पर पछताना", "คนที่ทำตัวแตกต่าง", "画蛇添足", "to regret (पछताना) something"]
    assert [unread_language(Checkpoint(id=model), [text]) for text in texts] == [
        one and f"{one} script" for one in unread
    ]
