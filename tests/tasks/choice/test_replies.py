import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idiomgrid.builtin.choice.replies import read_option
from tests.tasks.choice import reply_examples

OPTIONS = ["It is firm", "It is not a plan A"]
WORDINGS = [
    *["{R}", " {r}.", "**{R}**", "({R}) {text}", "{R}. {text}", "{text}", "The answer is: {text}.", "Option {R}"],
    *["Answer: ${R}$", "The final answer is \\boxed{{{R}}}", "$\\boxed{{\\text{{{R}}}}}$", "Answer: {r}", "उत्तर: {R}"],
    *["<answer>{R}</answer>", '{{"answer": "{R}"}}', "答案是{R}。", "คำตอบคือ {R}", "**Answer:** {R}", "Answer:\n{R}"],
    *["I would choose {R}.", "The best one is {R}.", "Option {W}: no. So I pick {R}", "I'd go with option {R} here."],
    *["A guess: the answer is {R}.", "Answer: {R} because fog is thin", "A fog is thin, so:\n{R}", "{R} is correct."],
    *["{W} is wrong, so {R}.", "Not {W}. {R}.", "I would not choose {W}; {R} fits.", "{R}, not {W}", "It's {R}!"],
    "Option {W}: too literal.\nOption {R}: fits.\n\nAnswer: {R}",
    "{R}\n\nThe other choice ({W}) takes it word for word.",
    "The answer is {W}. Wait, no: the answer is {R}.",
    "The answer is {R}. The wrong answer is {W}.",
    "Both A and B are tempting, but the correct option is ({R}).",
    "<think>The answer is {W}.</think>{R}",
    "A. one reading\nB. another\n\n{R}",
    "The correct answer is {R}. {text}",
]


@pytest.mark.parametrize("right", [0, 1])
@pytest.mark.parametrize("wording", WORDINGS)
def test_common_wordings(wording, right):
    reply = wording.format(R="AB"[right], r="ab"[right], W="BA"[right], text=OPTIONS[right])
    assert read_option(reply, OPTIONS) == right


@pytest.mark.parametrize(
    "reply",
    [
        *["", "C", "A or B", "A fog is thin.", "I cannot say.", "Option A, or option B.", "The answer is A or B."],
        *["The answer is a metaphor.", "Option A: no.", "The answer is not B.", "A. one reading\nB. another"],
        *["<think>The answer is B", "A is literal. B is figurative.", "Neither A nor B"],
    ],
)
def test_a_reply_that_does_not_choose_names_no_option(reply):
    assert read_option(reply, OPTIONS) is None


def test_the_pronoun_is_not_the_ninth_option():
    options = list(map(str, range(10)))
    assert [read_option(reply, options) for reply in ("I think so.", "I'm sure: J", "I pick I.")] == [None, 9, 8]


def test_replies_that_choose_and_discuss():
    assert [reply for reply in reply_examples.CHOOSE_B if read_option(reply, reply_examples.OPTIONS) != 1] == []


def test_replies_that_only_discuss():
    read = {reply: read_option(reply, reply_examples.OPTIONS) for reply in reply_examples.CHOOSE_NOTHING}
    assert read == dict.fromkeys(read)


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        ("It means to come down to us.", ["come down", "come down to us", "come down to"], 1),
        ('The word is "buildup".', ["build up", "buildup"], 1),
        ("I would say both A and B.", ["red", "blue", "Both A and B"], 2),
        ("C. Both A and B", ["red", "blue", "Both A and B"], 2),
        ("No, there is no doubt of it.", ["Yes", "No"], 1),
        ("I have no idea.", ["Yes", "No"], None),
        ("It is not literal, it is idiomatic.", ["literal", "idiomatic"], 1),
        ("The correct answer is B", ["correct", "incorrect"], 1),
        ("คำตอบคือ ดี", ["ไกล", "ดี", "ใกล้", "ตา"], 1),
        ("The answer is 15.", ["1.5", "15"], 1),
    ],
)
def test_options_that_resemble_letters_words_or_each_other(reply, options, expected):
    assert read_option(reply, options) == expected


LANGUAGES = {
    "en": {
        "letters": ["ABCD"],
        "options": ["on the mend", "not on the mend", "the wrong end of it", "if all else fails"],
        "picks": ["{}", "{}.", "Answer: {}", "The answer is {}.", "The picture shows {}.", "I would choose {}."],
        "denials": ["{} is wrong.", "It is not {}.", "{} does not fit.", "I would not pick {}."],
        "asides": [
            "The second best is {}.",
            "Some would choose {}.",
            "The literal meaning is {}.",
            "{} is about luck.",
        ],
    },
    "hi": {
        "letters": ["ABCD", "कखगघ"],
        "options": ["डर जाना", "कुछ नहीं करना", "बहुत खुश होना", "गलत राह लेना"],
        "picks": ["{}", "उत्तर: {}", "सही उत्तर {} है।", "{} सही है।", "इसका मतलब {} है।"],
        "denials": ["{} सही नहीं है।", "{} गलत है।"],
        "asides": ["शाब्दिक अर्थ {} है।", "{} भाग्य के बारे में है।"],
    },
    "bn": {
        "letters": ["ABCD", "কখগঘ"],
        "options": ["ভয় পাওয়া", "কাজ না করা", "খুব খুশি", "ভুল পথ"],
        "picks": ["{}", "উত্তরঃ {}", "সঠিক উত্তর হলো {}।", "{} সঠিক।", "এর মানে {}।"],
        "denials": ["{} সঠিক নয়।", "{} ভুল।"],
        "asides": ["আক্ষরিক অর্থ {}।", "{} ভাগ্যের কথা বলে।"],
    },
    "th": {
        "letters": ["ABCD", "กขคง"],
        "options": ["กลัวมาก", "ไม่ทำงาน", "มีความสุข", "ทำผิดทาง"],
        "picks": ["{}", "คำตอบ: {}", "คำตอบคือ {} ครับ", "ตอบ {}", "สำนวนนี้หมายถึง {} ค่ะ"],
        "denials": ["ไม่ใช่ {} นะ.", "{} ไม่ถูกต้อง."],
        "asides": ["ความหมายตรงตัวคือ {}.", "{} เป็นเรื่องของโชค."],
    },
}
STYLES = ["{letter}", "({letter})", "**{letter}**", "({letter}) {text}", "**({letter}) {text}**", "{letter}. {text}"]


@st.composite
def questions(draw):
    """A language's wordings, its options in some order, and each one's name as a model would write it."""
    language = LANGUAGES[draw(st.sampled_from(sorted(LANGUAGES)))]
    options = draw(st.permutations(language["options"]))[: draw(st.integers(2, 4))]
    letters, style = draw(st.sampled_from(language["letters"])), draw(st.sampled_from([*STYLES, '"{text}"']))
    names = [style.format(letter=letter, text=text) for letter, text in zip(letters, options, strict=False)]
    return language, options, names


@settings(max_examples=600)
@given(questions(), st.data())
def test_nothing_that_is_said_of_the_other_options_changes_the_pick(question, data):
    language, options, names = question
    pick = data.draw(st.integers(0, len(options) - 1))
    others = names[:pick] + names[pick + 1 :]
    remarks = st.sampled_from(language["denials"] + language["asides"])
    before = [
        data.draw(st.sampled_from(language["denials"])).format(name) for name in others[: data.draw(st.integers(0, 2))]
    ]
    after = [data.draw(remarks).format(name) for name in others[: data.draw(st.integers(0, 3))]]
    listed = [f"* {name}: 1, 2, 3" for name in others] * data.draw(st.booleans())
    chosen = data.draw(st.sampled_from(language["picks"])).format(names[pick])
    assert read_option("\n\n".join([*before, chosen, *after, *listed]), options) == pick


@settings(max_examples=200)
@given(questions(), st.data())
def test_a_denied_option_is_never_the_pick(question, data):
    language, options, names = question
    denied = data.draw(st.lists(st.sampled_from(names), min_size=1, max_size=3))
    reply = " ".join(data.draw(st.sampled_from(language["denials"])).format(name) for name in denied)
    assert read_option(reply, options) is None


@given(st.text('AaBb(). *:\n"İखขকnot'), st.lists(st.text("AaB. İขn"), min_size=2, max_size=4))
def test_any_text_names_one_of_the_options_or_none(reply, options):
    assert read_option(reply, options) in [None, *range(len(options))]
