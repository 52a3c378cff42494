// What test/clients/scenarios.json cannot ask of real nodes, and the batches.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ClosedError, OverloadedError } from "varco";
import { eventually, PATIENCE_MS, run } from "./nodes.mjs";
import { ALLOWED, allowAll, connect, fakeNode } from "./support.mjs";

const SHED = [503, { outcome: "shed", detail: "busy" }, { "retry-after": "30" }];
const never = () => new Promise(() => {});
const many = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const sizes = (fake) => fake.calls.map(({ body }) => body.checks?.length ?? 1);

/** Two nodes, of which whichever is asked first gives `first`. */
async function pair(t, first) {
  const calls = [];
  const answer = (call) => (calls.push(call) === 1 ? first(call) : allowAll(call));
  const fakes = [await fakeNode(t, answer), await fakeNode(t, answer)];
  return { calls, fakes, addrs: fakes.map((fake) => fake.addr) };
}

test("the checks of one turn share batches, and a lone one goes by itself", async (t) => {
  const fake = await fakeNode(t);
  const limiter = connect(t, fake.addr);
  await limiter.check();
  assert.equal(fake.calls[0].path, "/v1/check");
  await Promise.all(many(300, () => limiter.check()));
  assert.deepEqual(sizes(fake).toSorted(), [1, 256, 44]);
});

test("a check waits neither for a batch in flight, nor with a check that waits", async (t) => {
  const fake = await fakeNode(t, (call) => (call.body.cost === 2 ? allowAll(call) : never()));
  const limiter = connect(t, fake.addr);
  const stuck = [limiter.check(), limiter.check()];
  await eventually(() => fake.calls.length === 1);
  stuck.push(limiter.check({ waitMs: 60_000 }));
  assert.equal((await limiter.check({ cost: 2 })).allowed, true);
  const ended = stuck.map((check) => assert.rejects(check, ClosedError));
  await limiter.close();
  await Promise.all(ended);
});

test("a check that needs an upgrade fails only itself", async (t) => {
  const refusal = [409, { detail: "a caller's burst needs level 2" }];
  const answer = (call) => (JSON.stringify(call).includes("burst") ? refusal : allowAll(call));
  const limiter = connect(t, (await fakeNode(t, answer)).addr);
  const bursting = limiter.check({ rates: { hook: "1/s burst 5" } });
  await Promise.all([assert.rejects(bursting, { name: "NeedsUpgradeError" }), limiter.check()]);
});

test("a young check does not run out with an old one", async (t) => {
  const limiter = connect(t, (await fakeNode(t)).addr);
  const clock = t.mock.method(performance, "now", () => -PATIENCE_MS);
  const old = limiter.check();
  clock.mock.restore();
  await Promise.all([assert.rejects(old, /ran out/), limiter.check()]);
});

test("a full queue refuses at once", async (t) => {
  const limiter = connect(t, (await fakeNode(t)).addr);
  const queued = many(16_384, () => limiter.check());
  await assert.rejects(limiter.check(), OverloadedError);
  assert((await Promise.all(queued)).every((decision) => decision.allowed));
});

test("an aborted check is not sent, whatever the choice for no answer", async (t) => {
  const fake = await fakeNode(t);
  const limiter = connect(t, fake.addr, { whenUnanswered: "allow" });
  const aborter = new AbortController();
  const aborted = limiter.check({ cost: 1, signal: aborter.signal });
  aborter.abort();
  await Promise.all([assert.rejects(aborted, { name: "AbortError" }), limiter.check({ cost: 2 })]);
  assert.deepEqual(fake.calls, [{ path: "/v1/check", body: { cost: 2 } }]);
});

test("a check that was sent again says so, and waits only what is left", async (t) => {
  const { calls, addrs } = await pair(t, () => new Promise((hangUp) => setTimeout(hangUp, 50)));
  assert.equal((await connect(t, addrs).check({ waitMs: 60_000 })).resent, true);
  assert(calls[1].body.wait_ms <= calls[0].body.wait_ms - 45);
});

test("a call is sent three times at most, and some only once", async (t) => {
  const fake = await fakeNode(t, () => undefined);
  const limiter = connect(t, fake.addr, { silenceMs: 400 });
  const inDoubt = { name: "UnansweredError", maybeCounted: true };
  await assert.rejects(limiter.check(), inDoubt);
  assert.equal(fake.calls.length, 3);
  await assert.rejects(limiter.charge({}), inDoubt);
  await assert.rejects(limiter.reset({}), inDoubt);
  await assert.rejects(limiter.deleteOverride({}), inDoubt);
  assert.equal(fake.calls.length, 6);
});

test("a charge that is shed goes to another node", async (t) => {
  const { fakes, addrs } = await pair(t, () => SHED);
  assert.equal((await connect(t, addrs).charge({})).allowed, true);
  assert.deepEqual(fakes.map(sizes), [[1], [1]]);
});

test("a node that sheds gets its rest, but not from settlements", async (t) => {
  const fake = await fakeNode(t, ({ path }) => (path === "/v1/check" ? SHED : [200, ALLOWED]));
  const limiter = connect(t, fake.addr, { timeoutMs: 20_000 });
  await assert.rejects(limiter.check(), { name: "OverloadedError", maybeCounted: false });
  await assert.rejects(limiter.check(), OverloadedError);
  await limiter.charge({});
  assert.equal(fake.calls.length, 2);
});

test("a node that is cut off is left for one that is not", async (t) => {
  const fakes = [await fakeNode(t), await fakeNode(t)];
  const limiter = connect(t, `${fakes[0].addr},${fakes[1].addr}`, { silenceMs: 400 });
  for (const [cutOff, other] of [fakes, fakes.toReversed()]) {
    [cutOff.stale, other.stale] = [true, false];
    other.calls.length = 0;
    await eventually(async () => (await limiter.check()) && other.calls.length > 0);
  }
});

test("a node that is cut off does not bring back an old policy's headers", async (t) => {
  const fake = await fakeNode(t);
  const limiter = connect(t, fake.addr, { silenceMs: 400 });
  await limiter.identifyHeaders();
  Object.assign(fake, { stale: true, headers: ["x-old"], beats: 0 });
  await eventually(() => fake.beats >= 2);
  assert.deepEqual(await limiter.identifyHeaders(), ["x-api-key"]);
  assert.deepEqual(await connect(t, fake.addr).identifyHeaders(), ["x-old"]);
});

test("a call that hangs ends at its timeout", async (t) => {
  const limiter = connect(t, (await fakeNode(t, never)).addr, { timeoutMs: 100 });
  await assert.rejects(limiter.check(), /the timeout of 100 ms ran out/);
});

test("a blocked event loop is not taken for a silent node", async (t) => {
  const fake = await fakeNode(t);
  const limiter = connect(t, fake.addr, { silenceMs: 400 });
  const first = limiter.limits(); // Its heartbeat is now in flight.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600);
  await first;
  assert.deepEqual(limiter.logged, []);
});

test("a client that is never closed lets its process exit", async (t) => {
  const { addr } = await fakeNode(t);
  const program = `new (require("varco").Client)({ addrs: "${addr}", timeoutMs: 60000 })
    .check().then((decision) => console.log(decision.status))`;
  const options = { cwd: import.meta.dirname, timeout: 30_000 };
  assert.match((await run(process.execPath, ["-e", program], options)).stdout, /200/);
});
