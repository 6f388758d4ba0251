"""A model behind an endpoint, whose replies the tests write."""

import base64
import io
import json
import subprocess
import sys
import threading

import pytest
from PIL import Image
from pydantic import BaseModel

from idiomgrid.api.model import Prompt
from idiomgrid.errors import StepError
from idiomgrid.models.endpoint.http import wait_for
from idiomgrid.models.endpoint.model import EndpointModel
from idiomgrid.spec.base import digest
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.store.artifacts import Store
from tests.judges.scripted import completion, scripted_endpoint

BLANKS = {
    "no content": completion(None),
    "refused: 'I cannot help'": completion(None, refusal="I cannot help"),
    "content filter withheld": completion("It means", "content_filter"),
    "server's content filter": (400, {"error": {"code": "content_filter"}}, {}),
    "reasoning was cut off": completion(None, "length", reasoning_content="Hmm"),
    "was cut off before the answer": completion("<think>Hmm", "length"),
}


@pytest.fixture
def server(tmp_path):
    """Shouts back, but for the texts in `replies`."""

    class Server:
        def __init__(self):
            self.bodies, self.replies, self.script = [], {}, None

        def reply(self, body):
            self.bodies.append(body)
            text = str(body["messages"][-1]["content"])
            return self.script(body) if self.script else self.replies.get(text) or completion(text.upper())

        def model(self, max_pixels=None, **settings):
            """As in a new run."""
            self.bodies = []
            endpoint = Endpoint(**{"base_url": url, "model": "m", "retries": 0} | settings)
            return EndpointModel(endpoint, Store(tmp_path / "store"), max_pixels=max_pixels)

        @property
        def asked(self):
            return sorted(body["messages"][-1]["content"] for body in self.bodies)

    server = Server()
    with scripted_endpoint(server.reply) as url:
        yield server


def test_answers_keep_their_order_and_none_is_asked_for_twice(server):
    assert (server.model().generate(list("abca")), server.asked) == (list("ABCA"), list("abc"))
    again = server.model(concurrency=1, retries=5, timeout_seconds=9, reasoning_tokens=99)
    assert (again.generate(list("dcb")), server.asked) == (list("DCB"), ["d"])


@pytest.mark.parametrize(
    "change", [{"model": "n"}, {"revision": "2"}, {"max_tokens": 9}, {"temperature": 1}, {"seed": 1}]
)
def test_other_settings_get_no_stored_answer(server, change):
    server.model().answers(["a"])
    server.model(**change).answers(["a"])
    assert server.asked == ["a"]


def test_a_system_prompt_and_shots_are_earlier_turns(server):
    server.model(concurrency=1).generate([Prompt(("a",), "Be brief.", (("x", "y"),)), "a"], max_new_tokens=7)
    first, _ = server.bodies
    turns = [(message["role"], message["content"]) for message in first["messages"]]
    assert turns == [("system", "Be brief."), ("user", "x"), ("assistant", "y"), ("user", "a")]
    assert (first["max_tokens"], first["temperature"]) == (7, 0)


def test_each_repeat_of_a_prompt_is_a_new_sample_and_is_stored(server):
    server.script = lambda body: completion(f"{body['seed']} at {body['temperature']}")
    for requests in (3, 0):
        model = server.model(seed=5)
        samples = [*model.generate(["a", "a"], temperature=0.5), *model.generate(["a"], temperature=0.5)]
        assert (samples, len(server.bodies)) == (["5 at 0.5", "6 at 0.5", "7 at 0.5"], requests)


def test_a_stop_string_ends_the_answer_and_not_the_reasoning(server):
    server.replies = {"a": completion("<think>One.\nTwo.</think>An owl.\nOr"), "b": completion("A bat.\nOr", "length")}
    replies = server.model().generate(["a", "b"], stop=["\n"])
    assert [(reply, reply.cut_off) for reply in replies] == [("An owl.", False), ("A bat.", False)]


def test_a_picture_counts_by_content_and_is_sent_as_a_local_model_sees_it(server, tmp_path):
    def shown(name, colour, **options):
        Image.new("RGBA", (8, 4), colour).save(tmp_path / name)
        server.model(**options).generate([[tmp_path / name, "What?"]], max_new_tokens=999)
        return len(server.bodies)

    assert [shown("a.tiff", "red"), shown("b.tiff", "red"), shown("a.tiff", (0, 0, 0, 0), max_pixels=8)] == [1, 0, 1]
    picture, text = server.bodies[-1]["messages"][0]["content"]
    sent = Image.open(io.BytesIO(base64.b64decode(picture["image_url"]["url"].removeprefix("data:image/png;base64,"))))
    assert (sent.size, sent.getpixel((0, 0)), text["text"]) == ((4, 2), (255, 255, 255), "What?")


@pytest.mark.parametrize("cause", BLANKS)
def test_a_blank_is_missing_and_a_healed_server_is_asked_for_it_alone(server, cause):
    server.replies = {"b": BLANKS[cause]}
    with pytest.raises(StepError, match=f"1 of 3 prompts: .*{cause}"):
        server.model().generate(list("abc"))
    server.replies = {}
    assert (server.model().generate(list("abc")), server.asked) == (list("ABC"), ["b"])
    assert (server.model().generate(list("abc")), server.asked) == (list("ABC"), [])


@pytest.mark.parametrize("cause", BLANKS)
def test_a_prompt_that_is_withheld_in_two_runs_is_refused_but_still_asked(server, cause):
    server.replies = {"b": BLANKS[cause]}
    with pytest.raises(StepError):
        server.model().generate(list("ab"))
    answered, refused = server.model().generate(list("ab"))
    assert (answered.refusal, refused) == (None, "") and cause in refused.refusal
    server.replies = {}
    assert server.model().generate(list("ab")) == list("AB")


def test_a_passing_blank_is_asked_again_at_once(server):
    server.script = lambda _: completion("A" if len(server.bodies) > 1 else None)
    assert server.model().generate(["a"]) == ["A"]


def test_a_server_that_answers_nothing_has_refused_nothing(server):
    server.script = lambda _: completion(None)
    for _ in range(3):
        with pytest.raises(StepError, match="2 of 2"):
            server.model().generate(list("ab"))


def thinker(style, answer, context=10**6):
    """Thinks for 300 tokens. Each token is a word of four characters."""

    def reply(body):
        limit = body.get("max_tokens", context)
        if limit > context:
            return 400, {"error": "max_tokens is too large"}, {}
        thought, said = ["hmm "] * min(300, limit), answer[: max(0, limit - 300)]
        end, closing = "length" if len(said) < len(answer) else "stop", "</think>" * (limit >= 300)
        usage = {"completion_tokens": len(thought) + len(said)}
        thought, said = "".join(thought), "".join(said)
        if style == "hidden":
            usage["completion_tokens_details"] = {"reasoning_tokens": len(thought) // 4}
        sent = {
            "tags": completion(f"<think>{thought}{closing}{said}", end),
            "opened": completion(f"{thought}{closing}{said}", end),
            "apart": completion(said or None, end, reasoning=thought),
            "hidden": completion(said, end),
        }
        return sent[style] | {"usage": usage}

    return reply


@pytest.mark.parametrize("style", ["tags", "opened", "apart", "hidden"])
@pytest.mark.parametrize("limit", [16, 302])
def test_reasoning_does_not_use_up_the_allowance_of_the_answer(server, style, limit):
    server.script = thinker(style, ["owl "] * 4, context=2048)
    for _ in range(2):
        replies = server.model().generate(list("abc"), max_new_tokens=limit)
        assert [(reply, reply.cut_off) for reply in replies] == [("owl owl owl owl", False)] * 3
    assert not server.bodies


@pytest.mark.parametrize("style", ["tags", "opened", "apart", "hidden"])
def test_the_limit_of_the_answer_holds_after_reasoning(server, style):
    server.script = thinker(style, ["owl "] * 100)
    [reply] = server.model().generate(["a"], max_new_tokens=5)
    assert (reply, reply.cut_off) == ("owl owl owl owl owl", True)


def test_endless_reasoning_without_an_opening_tag_is_refused_in_the_end(server):
    ends = thinker("opened", ["owl"])
    server.script = lambda body: ends(body) if body["messages"][0]["content"] == "a" else completion("hmm", "length")
    with pytest.raises(StepError, match="1 of 2 prompts: the reasoning was cut off"):
        server.model(concurrency=1).generate(["b", "a"])
    assert [bool(reply.refusal) for reply in server.model().generate(["b", "a"])] == [True, False]


@pytest.mark.parametrize(("length", "longer_requests"), [(50, 1), (10**5, 3)])
def test_a_long_answer_without_reasoning_is_cut_by_the_server(server, length, longer_requests):
    def script(body):
        limit = body["max_tokens"]
        return completion("ab" * min(limit, length), "length" if limit < length else "stop")

    server.script = script
    for requests in (4 + longer_requests, 0):
        replies = server.model().generate(list("abcd"), max_new_tokens=2)
        assert ([(reply, reply.cut_off) for reply in replies], len(server.bodies)) == ([("abab", True)] * 4, requests)


def released(server, tmp_path, old):
    """Stores answers as the last release did."""
    folder = digest({"base_url": server.model().endpoint.base_url, "model": "m", "max_tokens": 128, "temperature": 0.0})
    entries = {digest([[["user", [text]]], None]): {"content": c, "cut_off": cut} for text, (c, cut) in old.items()}
    for name in ("0", "z"):
        Store(tmp_path / "store").files.write(f"answers/{folder}/{name}.json", json.dumps(entries).encode())


def test_answers_of_the_last_release_are_found_but_for_the_blank_and_the_filtered_ones(server, tmp_path):
    long = " ".join(["word"] * 128)
    blanks = {"c": ("", False), "d": ("", True), "e": ("It me", True), "f": ("It is", True)}
    released(server, tmp_path, {"a": ("Owl", False), "b": (long, True), **blanks})
    server.replies = {"f": completion("It is", "content_filter")}
    with pytest.raises(StepError, match=r"1 of 6 .*filter"):
        server.model().generate(list("abcdef"))
    assert server.asked == list("cdeff")
    assert server.model().generate(list("abcdef")) == ["Owl", long, *"CDE", ""]


@pytest.mark.parametrize("reasons", [False, True])
def test_cut_off_answers_of_the_last_release_are_asked_again_only_if_the_model_reasons(server, tmp_path, reasons):
    long = " ".join(["word"] * 100)
    released(server, tmp_path, {"a": ("Owl", False), "b": (long, True), "c": (long, True)})
    server.script = lambda _: completion("whole", reasoning_content="Hmm" * reasons)
    for asked in ("bbc" if reasons else "b", ""):
        assert server.model().generate(list("abc")) == ["Owl", *["whole" if reasons else long] * 2]
        assert server.asked == list(asked)


def test_only_failures_are_asked_again(server):
    class Count(BaseModel):
        n: int

    server.replies = {"a": completion('{"n": 1}'), "b": (400, {"error": "too long"}, {}), "c": completion("three")}
    good, long, unfit = server.model().answers(list("abc"), schema=Count)
    assert good.parsed == Count(n=1) and "too long" in long.error and "schema" in unfit.error
    server.replies = dict.fromkeys("abc", completion('{"n": 2}'))
    assert [answer.parsed.n for answer in server.model().answers(list("abc"), schema=Count)] == [1, 2, 2]
    assert server.asked == ["b", "c"]


def test_a_server_that_shuts_us_out_is_soon_left_alone(server):
    server.script = lambda _: (401, {}, {})
    answers = server.model(concurrency=2).answers(list(map(str, range(500))))
    assert len(server.bodies) < 40 and all("401" in answer.error for answer in answers)


@pytest.mark.parametrize("refusal", [completion(None, refusal="No"), (400, {}, {}), (500, {}, {})])
def test_prompts_that_a_live_server_refuses_do_not_keep_the_others_from_being_asked(server, refusal):
    server.replies = dict.fromkeys(map(str, range(50)), refusal)
    assert server.model(concurrency=2).answers([*server.replies, "a"])[-1].text == "A"


def test_requests_are_concurrent_up_to_the_limit_also_from_a_running_event_loop(tmp_path):
    together, inside, most = threading.Barrier(3, timeout=30), set(), []

    def script(body):
        text = body["messages"][0]["content"]
        inside.add(text)
        together.wait()
        most.append(len(inside))
        inside.remove(text)
        return completion(text)

    async def notebook_cell():
        return EndpointModel(Endpoint(base_url=url, model="m", concurrency=3), Store(tmp_path)).answers("abcdefghi")

    with scripted_endpoint(script) as url:
        assert "".join(answer.text for answer in wait_for(notebook_cell)) == "abcdefghi"
    assert max(most) == 3


def test_the_key_reaches_neither_store_nor_log_nor_error(tmp_path, monkeypatch, caplog):
    key = "sk-0123456789abcdef"
    monkeypatch.setenv("TEST_KEY", key)
    caplog.set_level("DEBUG")
    replies = {"a": completion(f"Hello, {key}"), "b": (403, {"error": f"{key} is out of credit"}, {})}
    with scripted_endpoint(lambda body: replies[body["messages"][0]["content"]], key) as url:
        endpoint = Endpoint(base_url=url, model="m", api_key_env="TEST_KEY")
        answers = EndpointModel(endpoint, Store(tmp_path)).answers(list("ab"))
    stored = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert "Hello" in stored and "out of credit" in answers[1].error and caplog.text
    assert key not in stored + caplog.text + repr(answers)


@pytest.mark.slow
def test_a_kill_loses_only_the_request_under_way(tmp_path):
    asked = []

    def script(body):
        asked.append(body["messages"][0]["content"])
        if len(asked) == 4:
            process.kill()
        return completion(asked[-1])

    with scripted_endpoint(script) as url:
        program = (
            "from idiomgrid.models.endpoint.model import Endpoint, EndpointModel, Store\n"
            f"endpoint, store = Endpoint(base_url={url!r}, model='m', concurrency=1), Store({str(tmp_path)!r})\n"
            "EndpointModel(endpoint, store).generate(list('abcdef'))"
        )
        process = subprocess.Popen([sys.executable, "-c", program])
        assert process.wait() == -9
        model = EndpointModel(Endpoint(base_url=url, model="m", concurrency=1), Store(tmp_path))
        answers = model.generate(list("abcdef"))
    assert ("".join(answers), "".join(asked)) == ("abcdef", "abcddef")
