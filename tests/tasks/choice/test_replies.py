import pytest

from idiomgrid.builtin.choice.replies import read_option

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
