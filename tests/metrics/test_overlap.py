import unicodedata

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.builtin.metrics import TEXT_KEYS, overlap
from idiomgrid.data.words import words
from tests.scoring import answers_to

WORDS = ["the", "The", "cat", "sat", "on", "a", "mat.", "don't", "3.5", "well-known", "“so”", "x_y", "\n", "(it)"]
sentences = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)
KEYS = [key for key in TEXT_KEYS if key != "bertscore"]
ROUGE_KEYS = KEYS[:4]


def scores(predictions, golds):
    answers = answers_to(golds, predictions)
    return {key: METRICS[key].value(METRICS[key].statistics(answers)) for key in KEYS}


@given(st.lists(st.tuples(sentences, sentences.filter(str.strip)), min_size=1, max_size=5))
def test_english_scores_equal_the_reference_libraries(pairs):
    predictions, golds = map(list, zip(*pairs, strict=True))
    rouge = [RougeScorer(ROUGE_KEYS).score(gold, prediction) for prediction, gold in pairs]
    precisions = sacrebleu.corpus_bleu(predictions, [golds], smooth_method="none").precisions
    assert scores(predictions, golds) == pytest.approx(
        {key: sum(item[key].fmeasure for item in rouge) / len(pairs) for key in ROUGE_KEYS}
        | {f"bleu{order + 1}": precisions[order] for order in range(3)}
        | {"bleu": sacrebleu.corpus_bleu(predictions, [golds]).score}
        | {"chrf": sacrebleu.corpus_chrf(predictions, [golds]).score}
    )
    assert overlap.sentence_bleu(*pairs[0]) == pytest.approx(sacrebleu.sentence_bleu(pairs[0][0], [golds[0]]).score)


@pytest.mark.parametrize(
    ("gold", "one_word_changed"),
    [
        ("वह आज किताब पढ़ता है", "वह कल किताब पढ़ता है"),
        ("আমি আজ ভালো ভাত খাই", "আমি কাল ভালো ভাত খাই"),
        ("แมวกินปลาในบ้าน", "แมวซื้อปลาในบ้าน"),
    ],
)
def test_five_words_of_each_script_score_as_counted_by_hand(gold, one_word_changed):
    assert scores([gold], [gold]) == pytest.approx({key: 1 if "rouge" in key else 100 for key in KEYS})
    expected = {"rouge1": 4 / 5, "rouge2": 2 / 4, "rougeL": 4 / 5, "bleu1": 80, "bleu2": 50, "bleu3": 100 / 3}
    found = scores([one_word_changed], [gold])
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_vowel_signs_and_joiners_stay_in_their_words():
    assert words("दिल, दाल। র\u200d্যাব") == ["दिल", "दाल", "র\u200d্যাব"]


def test_a_danda_is_split_off_like_a_full_stop():
    assert scores(["वह घर गया है"], ["वह घर गया है।"])["bleu1"] == 100


def test_the_normal_form_does_not_matter():
    text = "আমি ভালো লোক দেখি রোজ"
    assert scores([unicodedata.normalize("NFD", text)], [text]) == scores([text], [text])


def test_an_empty_prediction_scores_zero():
    assert set(scores([""], ["a gold text of some length"]).values()) == {0}


@given(st.lists(st.tuples(sentences, *[sentences.filter(str.strip)] * 2), min_size=1, max_size=4))
def test_several_references_count_as_in_the_reference_libraries(rows):
    predictions, *streams = map(list, zip(*rows, strict=True))
    found = scores(predictions, [golds for _, *golds in rows])
    rouge = [RougeScorer(["rougeL"]).score_multi(golds, prediction)["rougeL"] for prediction, *golds in rows]
    assert [found["rougeL"], found["bleu"], found["chrf"]] == pytest.approx(
        [
            sum(score.fmeasure for score in rouge) / len(rows),
            sacrebleu.corpus_bleu(predictions, streams).score,
            sacrebleu.corpus_chrf(predictions, streams).score,
        ]
    )


@pytest.mark.parametrize(
    ("gold", "typed_otherwise"),
    [
        ("คนที่ทำตัวแตกต่างจากคนอื่น", "คนที่ท\u0e4d\u0e32ตัว\u0e40\u0e40ตกต่างจากคนอื่น"),
        ("সে হঠাৎ বড় নবাব হল।", "সে হঠাত্\u200d বড় নবাব হল|"),
        ("it isn't one's own fault", "ｉｔ isn’t one’s own fault"),
    ],
)
def test_spellings_that_look_identical_score_as_equal(gold, typed_otherwise):
    assert scores([typed_otherwise], [gold]) == pytest.approx({key: 1 if "rouge" in key else 100 for key in KEYS})
