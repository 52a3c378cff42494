import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import OpenAI from "openai";
import { DeniedError } from "varco";
import { reply } from "../build/llm.mjs";
import { launch, ROOT, run } from "./nodes.mjs";
import { connect, sharedNode, unique } from "./support.mjs";

// The stand-in is the Python package's. Its file says what each prompt does.
const STAND_IN = `import http.server, openai_standin
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), openai_standin.Handler)
print("port", server.server_port, flush=True)
server.serve_forever()`;
// The estimate of a prompt of five letters, and of "Air scatters ".
const PARTIAL = 2 + 4;

const node = await sharedNode();
const cwd = join(ROOT, "api/python/tests");
const provider = await launch("python3", ["-B", "-c", STAND_IN], /port (\d+)\n/, { cwd });
after(provider.kill);
const baseURL = `http://127.0.0.1:${provider.match[1]}/v1`;
const llm = new OpenAI({ baseURL, apiKey: "none" });

function setUp(t) {
  const limiter = connect(t, node.http);
  const attributes = { api_key: unique(), model: "m" };
  const bucket = () => limiter.bucket({ limit: "llm", attributes });
  async function ask(prompt, { signal, goesOn = () => true } = {}) {
    const question = { apiKey: attributes.api_key, model: "m", prompt, signal };
    let text = "";
    for await (const piece of reply(limiter, llm, question)) {
      text += piece;
      if (!(await goesOn(text))) break;
    }
    return text;
  }
  async function charged() {
    const { held, used } = await bucket();
    assert.equal(held, 0);
    return used;
  }
  return { limiter, attributes, bucket, ask, charged };
}

test("a whole reply is charged as reported", async (t) => {
  const { ask, bucket, charged } = setUp(t);
  const held = [];
  const goesOn = async () => held.push((await bucket()).held);
  assert.equal(await ask("Why?", { goesOn }), "Air scatters blue light most.");
  assert.deepEqual(held, Array(5).fill(1001));
  assert.equal(await charged(), 12);
});

for (const [prompt, tokens] of Object.entries({ break: PARTIAL, "break late": 12 })) {
  test(`a stream that breaks is charged its usage, or what arrived: ${prompt}`, async (t) => {
    const { ask, charged } = setUp(t);
    await assert.rejects(ask(prompt), /terminated/);
    assert.equal(await charged(), tokens);
  });
}

test("a stream that is left is charged what arrived", async (t) => {
  const { ask, charged } = setUp(t);
  await ask("stall", { goesOn: (text) => text !== "Air scatters " });
  assert.equal(await charged(), PARTIAL);
});

test("a stream that is aborted is charged what arrived", async (t) => {
  const { ask, charged } = setUp(t);
  const aborter = new AbortController();
  const goesOn = (text) => text !== "Air scatters " || setImmediate(() => aborter.abort());
  await assert.rejects(ask("stall", { signal: aborter.signal, goesOn }), { name: "AbortError" });
  assert.equal(await charged(), PARTIAL);
});

test("a refused call is free", async (t) => {
  const { ask, charged } = setUp(t);
  await assert.rejects(ask("refuse"), OpenAI.BadRequestError);
  assert.equal(await charged(), 0);
});

test("a call past the budget never reaches the provider", async (t) => {
  const { limiter, attributes, ask } = setUp(t);
  await limiter.charge({ attributes, units: { tokens: 9500 } });
  await assert.rejects(ask("refuse"), DeniedError);
});

test("the example runs as a program", async () => {
  const env = { VARCO_ADDRS: node.http, OPENAI_BASE_URL: baseURL, OPENAI_API_KEY: "none" };
  const program = join(import.meta.dirname, "../build/llm.mjs");
  const { stdout } = await run(process.execPath, [program, "m", "Why?"], { env });
  assert.equal(stdout, "Air scatters blue light most.\n");
});
