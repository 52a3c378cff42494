// Streams a model's reply within a budget of tokens.
//
//   varco dev --policy deploy/examples/llm-gateway.yaml
//   npm run build && OPENAI_API_KEY=... node build/llm.mjs MODEL "Why is the sky blue?"

import OpenAI from "openai";
import { Client } from "varco";

const MOST_REPLY_TOKENS = 1000;
// A usual figure for English. The provider's own count replaces it whenever one arrives.
const CHARACTERS_IN_TOKEN = 4;

function estimate(text: string): number {
  return Math.ceil(text.length / CHARACTERS_IN_TOKEN);
}

export interface Question {
  apiKey: string;
  model: string;
  prompt: string;
  signal?: AbortSignal;
}

/** Yields the reply in pieces. Throws DeniedError if there is no room within 30 s. */
export async function* reply(
  limiter: Client,
  llm: OpenAI,
  { apiKey, model, prompt, signal }: Question,
): AsyncGenerator<string, void> {
  await using call = await limiter.hold({
    attributes: { api_key: apiKey, model },
    units: { tokens: estimate(prompt) + MOST_REPLY_TOKENS },
    waitMs: 30_000,
    signal,
  });
  let received = "";
  let reported: number | undefined;
  try {
    const stream = await llm.chat.completions.create(
      {
        model,
        messages: [{ role: "user", content: prompt }],
        max_completion_tokens: MOST_REPLY_TOKENS,
        stream: true,
        stream_options: { include_usage: true },
      },
      { signal },
    );
    for await (const chunk of stream) {
      reported = chunk.usage?.total_tokens ?? reported;
      const piece = chunk.choices[0]?.delta.content;
      if (!piece) continue;
      received += piece;
      yield piece;
    }
    // An abort ends the stream as if it were whole.
    signal?.throwIfAborted();
  } catch (error) {
    // With a status, the provider refused the call, and bills nothing.
    if (error instanceof OpenAI.APIError && error.status) reported = 0;
    throw error;
  } finally {
    // Usage is reported last, so a stream that broke or was left has none.
    await call.settle({ tokens: reported ?? estimate(prompt) + estimate(received) });
  }
}

if (process.argv[1] === import.meta.filename) {
  const [model = "", prompt = ""] = process.argv.slice(2);
  const limiter = new Client({ addrs: process.env.VARCO_ADDRS ?? "127.0.0.1" });
  for await (const piece of reply(limiter, new OpenAI(), { apiKey: "k-1", model, prompt })) {
    process.stdout.write(piece);
  }
  console.log();
}
