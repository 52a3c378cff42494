import assert from "node:assert/strict";
import { test } from "node:test";
import { parse } from "../dist/parse.js";
import { eventually } from "./nodes.mjs";
import { ALLOWED, connect, fakeNode } from "./support.mjs";

const OK = "HTTP/1.1 200 OK\r\n";
const CHUNKED = `${OK}Transfer-Encoding: chunked\r\n\r\n`;

test("an answer is read wherever the network cuts it", () => {
  for (const text of [
    `${OK}content-LENGTH: 10\r\n\r\n{"a":"é"}`,
    `${CHUNKED}3\r\n{"a\r\n7;note\r\n":"é"}\r\n0\r\n\r\n`,
    `${CHUNKED}A\r\n{"a":"é"}\r\n0\r\nTrailer: 1\r\n\r\n`,
  ]) {
    const bytes = Buffer.from(text);
    for (let cut = 1; cut < bytes.length; cut++) {
      const needed = parse(bytes.subarray(0, cut));
      assert(needed > cut && needed <= bytes.length, `${text} at ${cut}`);
    }
    const want = { status: 200, retryAfterMs: 1000, json: { a: "é" }, keepAlive: true };
    assert.deepEqual(parse(bytes), want);
  }
});

test("a connection is not used again after a close, or bytes to spare", () => {
  for (const text of [
    `${OK}Connection: Close\r\nContent-Length: 0\r\n\r\n`,
    `${OK}Content-Length: 0\r\n\r\n${OK}`,
    "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n",
  ]) {
    assert.equal(parse(Buffer.from(text)).keepAlive, false, text);
  }
});

test("what can never be an answer is refused", () => {
  for (const [text, message] of [
    ["-ERR", /does not speak HTTP/],
    [`${OK}\r\n{}`, /no length/],
    [`${CHUNKED}-5\r\n`, /without a size/],
    [`${OK}Content-Length: 99999999999\r\n\r\n`, /too long/],
    [OK.padEnd(1 << 17, "x"), /too long/],
  ]) {
    assert.throws(() => parse(Buffer.from(text)), message);
  }
});

test("calls past the limit on connections wait for one, and get their own answers", async (t) => {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  const fake = await fakeNode(t, async ({ body }) => {
    await opened;
    const headers = body.cost % 2 ? { connection: "close" } : {};
    return [200, { ...ALLOWED, detail: String(body.cost).repeat(1000) }, headers];
  });
  const limiter = connect(t, fake.addr);
  const charges = Array.from({ length: 200 }, (_, cost) => limiter.charge({ cost }));
  await eventually(() => fake.calls.length === 128);
  open();
  for (const [cost, { detail }] of (await Promise.all(charges)).entries()) {
    assert.equal(detail, String(cost).repeat(1000));
  }
  assert.equal(fake.calls.length, 200);
});
