import asyncio
from contextlib import aclosing

import openai
import pytest

import llm
import openai_standin
import varco
from fake_node import Server

# The estimate of a prompt of five letters, and of "Air scatters ".
PARTIAL = 2 + 4


@pytest.fixture
def ask(node, name):
    provider = Server(openai_standin.Handler)

    async def ask(prompt, on_piece=lambda _: None):
        async with (
            varco.AsyncClient(node.http, timeout=60) as limiter,
            openai.AsyncOpenAI(base_url=f"http://{provider.addr}/v1", api_key="none") as model,
            aclosing(llm.reply(limiter, model, name, "m", prompt)) as pieces,
        ):
            text = ""
            async for piece in pieces:
                text += piece
                on_piece(text)
            return text

    yield ask
    provider.close()


@pytest.fixture
def charged(client, name):
    def charged():
        bucket = client.bucket("llm", {"api_key": name, "model": "m"})
        assert bucket["held"] == 0
        return bucket["used"]

    return charged


def test_a_whole_reply_is_charged_as_reported(ask, charged, client, name):
    held = []

    def look(_):
        held.append(client.bucket("llm", {"api_key": name, "model": "m"})["held"])

    assert asyncio.run(ask("Why?", look)) == "Air scatters blue light most."
    assert held == [1001] * 5
    assert charged() == 12


@pytest.mark.parametrize(("prompt", "tokens"), [("break", PARTIAL), ("break late", 12)])
def test_a_stream_that_breaks_is_charged_its_usage_or_what_arrived(ask, charged, prompt, tokens):
    with pytest.raises(Exception, match=r"incomplete chunked read|Connection error"):
        asyncio.run(ask(prompt))
    assert charged() == tokens


def test_a_cancelled_stream_is_charged_what_arrived(ask, charged):
    def cancel(text):
        if text == "Air scatters ":
            asyncio.current_task().cancel()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(ask("stall", cancel))
    assert charged() == PARTIAL


def test_a_refused_call_is_free(ask, charged):
    with pytest.raises(openai.BadRequestError):
        asyncio.run(ask("refuse"))
    assert charged() == 0


def test_a_call_past_the_budget_never_reaches_the_provider(ask, client, name):
    client.charge({"api_key": name, "model": "m"}, units={"tokens": 9500})
    with pytest.raises(varco.DeniedError):
        asyncio.run(ask("refuse"))
