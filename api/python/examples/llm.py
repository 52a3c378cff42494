"""Streams a model's reply within an API key's budget of tokens.

varco dev --policy deploy/examples/llm-gateway.yaml
OPENAI_API_KEY=... python llm.py MODEL "Why is the sky blue?"
"""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing

import openai

import varco

MOST_REPLY_TOKENS = 1000
# A usual figure for English. The provider's own count replaces it whenever one arrives.
CHARACTERS_IN_TOKEN = 4


def estimate(text: str) -> int:
    return -(-len(text) // CHARACTERS_IN_TOKEN)


async def reply(
    limiter: varco.AsyncClient, llm: openai.AsyncOpenAI, api_key: str, model: str, prompt: str
) -> AsyncGenerator[str, None]:
    """Yields the reply in pieces. Raises varco.DeniedError if there is no room within 30 s."""
    subject = {"api_key": api_key, "model": model}
    most = estimate(prompt) + MOST_REPLY_TOKENS
    async with limiter.reserve(subject, units={"tokens": most}, wait=30) as call:
        received = ""
        reported: int | None = None
        try:
            stream = await llm.chat.completions.create(
                model=model,
                messages=[{"role": "user", "content": prompt}],
                max_completion_tokens=MOST_REPLY_TOKENS,
                stream=True,
                stream_options={"include_usage": True},
            )
            async with stream:
                async for chunk in stream:
                    if chunk.usage:
                        reported = chunk.usage.total_tokens
                    if chunk.choices and (piece := chunk.choices[0].delta.content):
                        received += piece
                        yield piece
        except openai.APIStatusError:
            reported = 0  # The provider refused the call, and bills nothing.
            raise
        finally:
            # Usage is reported last, so a stream that broke or was left has none.
            used = estimate(prompt) + estimate(received) if reported is None else reported
            await call.settle(tokens=used)


async def main(model: str, prompt: str) -> None:
    async with (
        varco.AsyncClient(os.environ.get("VARCO_ADDRS", "127.0.0.1")) as limiter,
        openai.AsyncOpenAI() as llm,
        aclosing(reply(limiter, llm, "k-1", model, prompt)) as pieces,
    ):
        async for piece in pieces:
            print(piece, end="", flush=True)
    print()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
