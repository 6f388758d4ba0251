"""A model behind an endpoint, whose replies the tests write."""

import base64
import io
import subprocess
import sys
import threading

import pytest
from PIL import Image
from pydantic import BaseModel

from idiomgrid.errors import StepError
from idiomgrid.models.endpoint.answers import Message, answer_chats, require_answers
from idiomgrid.models.endpoint.http import wait_for
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.store.artifacts import Store
from tests.judges.scripted import completion, scripted_endpoint


def chats(texts):
    return [[Message("user", [text])] for text in texts]


@pytest.fixture
def server(tmp_path):
    """Shouts back, but for the texts in `replies`."""

    class Server:
        def __init__(self):
            self.bodies, self.replies = [], {}

        def reply(self, body):
            self.bodies.append(body)
            text = str(body["messages"][-1]["content"])
            return self.replies.get(text) or completion(text.upper())

        def ask(self, chats, schema=None, max_pixels=None, **settings):
            """Gives the answers, and the number of requests."""
            before, endpoint = len(self.bodies), Endpoint(**{"base_url": url, "model": "m", "retries": 0} | settings)
            answers = answer_chats(endpoint, Store(tmp_path / "store"), chats, schema=schema, max_pixels=max_pixels)
            return answers, len(self.bodies) - before

    server = Server()
    with scripted_endpoint(server.reply) as url:
        yield server


def test_answers_keep_their_order_and_none_is_asked_for_twice(server):
    answers, requests = server.ask(chats("abca"))
    assert ([answer.text for answer in answers], requests) == (list("ABCA"), 3)
    answers, requests = server.ask(chats("dcb"), concurrency=1, retries=5, timeout_seconds=9)
    assert ([answer.text for answer in answers], requests) == (list("DCB"), 1)


@pytest.mark.parametrize(
    "change", [{"model": "n"}, {"revision": "2"}, {"max_tokens": 9}, {"temperature": 1}, {"seed": 1}]
)
def test_other_settings_get_no_stored_answer(server, change):
    server.ask(chats("a"))
    assert server.ask(chats("a"), **change)[1] == 1


def test_a_system_prompt_and_shots_are_earlier_turns(server):
    chat = [Message("system", ["Be brief."]), Message("user", ["x"]), Message("assistant", ["y"]), *chats("a")[0]]
    assert server.ask([chat, *chats("a")], concurrency=1, max_tokens=7)[1] == 2
    turns = [(message["role"], message["content"]) for message in server.bodies[0]["messages"]]
    assert turns == [("system", "Be brief."), ("user", "x"), ("assistant", "y"), ("user", "a")]
    assert (server.bodies[0]["max_completion_tokens"], server.bodies[0]["temperature"]) == (7, 0)


def test_a_picture_counts_by_content_and_is_sent_as_a_local_model_sees_it(server, tmp_path):
    def shown(name, colour, **options):
        Image.new("RGBA", (8, 4), colour).save(tmp_path / name)
        return server.ask([[Message("user", [tmp_path / name, "What?"])]], **options)[1]

    assert [shown("a.tiff", "red"), shown("b.tiff", "red"), shown("a.tiff", (0, 0, 0, 0), max_pixels=8)] == [1, 0, 1]
    picture, text = server.bodies[-1]["messages"][0]["content"]
    sent = Image.open(io.BytesIO(base64.b64decode(picture["image_url"]["url"].removeprefix("data:image/png;base64,"))))
    assert (sent.size, sent.getpixel((0, 0)), text["text"]) == ((4, 2), (255, 255, 255), "What?")


def test_reasoning_is_no_part_of_an_answer_and_a_cut_is_flagged(server):
    server.replies = {
        "a": completion("<think>Hmm</think>\nAn owl. "),
        "b": completion("An o", "length"),
        "c": completion("<think>Hmm", "length"),
        "d": completion(None, "length", reasoning="Hmm"),
    }
    for requests in (4, 0):
        answers, made = server.ask(chats("abcd"))
        assert [(each.text, each.cut_off) for each in answers] == [("An owl.", 0), ("An o", 1), ("", 1), ("", 1)]
        assert made == requests
        require_answers(answers)


def test_only_failures_are_asked_again(server):
    class Count(BaseModel):
        n: int

    server.replies = {"a": completion('{"n": 1}'), "b": (400, {"error": "too long"}, {}), "c": completion("three")}
    answers, _ = server.ask(chats("abc"), Count)
    assert [answer.parsed for answer in answers] == [Count(n=1), None, None]
    with pytest.raises(StepError, match=r"2 of 3 .*HTTP 400.*too long"):
        require_answers(answers)
    server.replies = dict.fromkeys("abc", completion('{"n": 2}'))
    answers, requests = server.ask(chats("abc"), Count)
    assert ([answer.parsed.n for answer in answers], requests) == ([1, 2, 2], 2)


def test_a_server_that_refuses_everything_is_soon_left_alone(server):
    texts = list(map(str, range(500)))
    server.replies = dict.fromkeys(texts, (401, {}, {}))
    answers, requests = server.ask(chats(texts), concurrency=2)
    assert requests < 40 and all("401" in answer.error for answer in answers)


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
        return answer_chats(Endpoint(base_url=url, model="m", concurrency=3), Store(tmp_path), chats("abcdefghi"))

    with scripted_endpoint(script) as url:
        assert "".join(answer.text for answer in wait_for(notebook_cell)) == "abcdefghi"
    assert max(most) == 3


def test_the_key_reaches_neither_store_nor_log_nor_error(tmp_path, monkeypatch, caplog):
    key = "sk-0123456789abcdef"
    monkeypatch.setenv("TEST_KEY", key)
    caplog.set_level("DEBUG")
    replies = {"a": completion(f"Hello, {key}"), "b": (403, {"error": f"{key} is out of credit"}, {})}
    with scripted_endpoint(lambda body: replies[body["messages"][0]["content"]], key) as url:
        answers = answer_chats(Endpoint(base_url=url, model="m", api_key_env="TEST_KEY"), Store(tmp_path), chats("ab"))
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
            "from idiomgrid.tasks.generative.endpoint import Endpoint, Message, Store, answer_chats\n"
            f"endpoint, store = Endpoint(base_url={url!r}, model='m', concurrency=1), Store({str(tmp_path)!r})\n"
            "answer_chats(endpoint, store, [[Message('user', [text])] for text in 'abcdef'])"
        )
        process = subprocess.Popen([sys.executable, "-c", program])
        assert process.wait() == -9
        answers = answer_chats(Endpoint(base_url=url, model="m", concurrency=1), Store(tmp_path), chats("abcdef"))
    assert ("".join(answer.text for answer in answers), "".join(asked)) == ("abcdef", "abcddef")
