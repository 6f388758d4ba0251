import numpy as np
import pytest

from idiomgrid.builtin.admire.models import roles, sense
from idiomgrid.builtin.admire.models.features import find_phrase


def noise(rows, seed, width=12):
    draw = np.random.default_rng(seed).normal
    shapes = dict.fromkeys(["phrase", "sentence", "context"], (width,)) | dict.fromkeys(["shift", "around"], (200,))
    shapes |= {"caption": (5, width), "lead": (5, width), "words": (2, width), "overlap": (5,)}
    return {name: draw(size=(rows, *shape)) for name, shape in shapes.items()}


def with_roles(rows, seed):
    """Each caption shows its role, and `cast` holds the candidate that plays each."""
    features, draw = noise(rows, seed), np.random.default_rng(seed)
    cast = np.array([draw.permutation(5) for _ in range(rows)])
    features["caption"][np.arange(rows)[:, None], cast, np.arange(5)] += 12
    return features, cast


def test_figurative_rows_alone_teach_the_literal_order():
    features, cast = with_roles(60, 0)
    weights = roles.fit(features, np.zeros(60, bool), cast)
    new, cast = with_roles(10, 1)
    figurative, literal = (roles.place_probabilities(weights, new, np.full(10, share)) for share in (0.0, 1.0))
    assert (figurative.argmax(1) == cast).all()
    assert (literal.argmax(1) == cast[:, [3, 2, 1, 0, 4]]).all()
    assert literal.sum(1) == pytest.approx(1)
    assert literal.sum(2) == pytest.approx(1)


def test_a_gloss_finds_the_figurative_picture_that_nothing_else_gives_away():
    def glossed(rows, seed):
        features = noise(rows, seed)
        cast = np.array([np.random.default_rng([seed, row]).permutation(5) for row in range(rows)])
        return features | {"gloss": features["caption"][np.arange(rows), cast[:, 0]]}, cast

    def top1(*without):
        (train, cast), (test, expected) = glossed(60, 0), glossed(50, 1)
        train, test = ({name: part[name] for name in part.keys() - set(without)} for part in (train, test))
        places = roles.place_probabilities(roles.fit(train, np.zeros(60, bool), cast), test, np.zeros(50))
        return (places[..., 0].argmax(1) == expected[:, 0]).mean()

    assert top1() > 0.8
    assert top1("gloss") < 0.4


def test_the_role_model_ignores_the_order_of_candidates():
    features, cast = with_roles(20, 0)
    weights, moves, share = roles.fit(features, np.arange(20) % 2 == 0, cast), [3, 0, 4, 1, 2], np.full(20, 0.3)
    moved = features | {name: features[name][:, moves] for name in ("caption", "lead", "overlap")}
    expected = roles.place_probabilities(weights, features, share)[:, moves]
    assert roles.place_probabilities(weights, moved, share) == pytest.approx(expected)


def test_a_compounds_own_label_has_no_say_in_its_sense():
    features, groups, literal = noise(20, 0), [f"compound {number}" for number in range(20)], np.arange(20) % 2 == 0
    flipped = literal ^ (np.arange(20) == 7)
    fits = [sense.fit(features, labels, groups) for labels in (literal, flipped)]
    known = [sense.literal_probability(weights, groups, features, groups)[7] for weights in fits]
    assert known[0] == pytest.approx(known[1])
    # Under a new name, the same row shows how much would have been memorised.
    renamed = [sense.literal_probability(weights, groups, features, ["new"] * 20)[7] for weights in fits]
    assert renamed[0] < 0.5 < renamed[1]


def test_the_sense_is_learned_from_the_shift():
    literal, groups = np.arange(40) % 2 == 0, list(map(str, range(40)))
    train, test = noise(40, 0), noise(40, 1)
    for features in (train, test):
        features["shift"][literal] += 1
    found = sense.literal_probability(sense.fit(train, literal, groups), groups, test, ["new"] * 40)
    assert ((found > 0.5) == literal).all()


@pytest.mark.parametrize(
    ("phrase", "sentence", "found"),
    [
        ("hot potato", "A Hot Potato, again.", "Hot Potato"),
        ("белая ворона", "В школе он был белой вороной, увы.", "белой вороной"),
        ("çürük elma", "Aradaki çürük bir elmayı attı.", "çürük bir elmayı"),
        ("pig's ear", "He made a pig’s ear of it.", "pig’s ear"),
        ("黑马", "他是一匹黑马。", "黑马"),
        ("hot potato", "...", "..."),
    ],
)
def test_the_phrase_is_found_when_inflected(phrase, sentence, found):
    assert sentence[slice(*find_phrase(phrase, sentence))] == found
