import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { DeniedError, InvalidError } from "varco";
import { eventually } from "./nodes.mjs";
import { ALLOWED, connect, deadAddress, fakeNode, sharedNode, unique } from "./support.mjs";

const node = await sharedNode();
const CHANGED = [200, { changed: true, degraded: false, expired: false }];
const GRANTED = [200, { ...ALLOWED, reservation: "r" }];

function setUp(t) {
  const limiter = connect(t, node.http);
  const name = unique();
  const request = { attributes: { tenant: name, job: name }, units: { tokens: 600 } };
  async function tokens() {
    const { held, used } = await limiter.bucket({ limit: "tokens", attributes: { tenant: name } });
    return { held, used };
  }
  const isFree = async () => (await limiter.limits({ attributes: { job: name } })).allowed;
  return { limiter, request, tokens, isFree };
}

test("work is charged what it settles, even without waiting for that", async (t) => {
  const { limiter, request, tokens, isFree } = setUp(t);
  const result = await limiter.hold(request, async (call) => {
    assert.equal(await isFree(), false);
    await assert.rejects(limiter.hold(request, assert.fail), DeniedError);
    void call.settle({ tokens: 100 });
    return "done";
  });
  assert.deepEqual([result, await tokens()], ["done", { held: 0, used: 100 }]);
  assert.equal(await isFree(), true);
});

test("work that throws, here by a misspelt unit, is charged as held", async (t) => {
  const { limiter, request, tokens, isFree } = setUp(t);
  const work = (call) => call.settle({ tokns: 1 });
  await assert.rejects(limiter.hold(request, work), InvalidError);
  assert.deepEqual([await tokens(), await isFree()], [{ held: 0, used: 600 }, true]);
});

test("work outlasts its TTL", async (t) => {
  const { limiter, request } = setUp(t);
  const amendment = await limiter.hold({ ...request, ttlMs: 1500 }, async (call) => {
    await sleep(2000);
    return call.settle({ tokens: 1 });
  });
  assert.deepEqual(amendment, { changed: true, degraded: false, expired: false });
});

test("an abort settles work that ignores it, and lets other work settle for itself", async (t) => {
  const [deaf, heedful] = [setUp(t), setUp(t)];
  const aborter = new AbortController();
  const { signal } = aborter;
  await deaf.limiter.hold({ ...deaf.request, signal });
  await heedful.limiter.hold({ ...heedful.request, signal }, async (call) => {
    setImmediate(() => aborter.abort());
    await once(signal, "abort");
    await call.settle({ tokens: 5 });
  });
  assert.deepEqual(await heedful.tokens(), { held: 0, used: 5 });
  await eventually(deaf.isFree);
  assert.deepEqual(await deaf.tokens(), { held: 0, used: 600 });
});

test("a waiter gets the slot when it is freed, unless it has hung up", async (t) => {
  const { limiter, request, tokens } = setUp(t);
  const first = await limiter.hold(request);
  const waiting = { ...request, waitMs: 60_000 };
  const impatient = limiter.hold({ ...waiting, signal: AbortSignal.timeout(50) }, assert.fail);
  await assert.rejects(impatient, { name: "TimeoutError" });
  const patient = limiter.hold(waiting, (call) => call.settle({ tokens: 2 }));
  await first.settle({ tokens: 1 });
  await patient;
  assert.deepEqual(await tokens(), { held: 0, used: 3 });
});

test("a reserve that is granted after its abort is given back, before close ends", async (t) => {
  const aborter = new AbortController();
  const fake = await fakeNode(t, ({ path }) => {
    aborter.abort();
    return path === "/v1/reserve" ? GRANTED : CHANGED;
  });
  const limiter = connect(t, fake.addr);
  const reserving = limiter.reserve({ units: { tokens: 9 }, signal: aborter.signal });
  await assert.rejects(reserving, { name: "AbortError" });
  await limiter.close();
  assert.deepEqual(fake.calls[1].body, { reservation: "r", units: { tokens: 0 } });
});

test("the end repeats a settle that got no answer, and only logs its own failure", async (t) => {
  const fake = await fakeNode(t, ({ path }) => (path === "/v1/reserve" ? GRANTED : [503, {}]));
  const limiter = connect(t, fake.addr);
  await limiter.hold({ units: { tokens: 9 } }, (call) =>
    assert.rejects(call.settle({ tokens: 4 }), /no node answered/),
  );
  const settled = fake.calls.slice(1).map(({ body }) => body.units.tokens);
  assert.deepEqual(settled, [4, 4]);
  assert.match(limiter.logged.join(), /was not settled/);
});

test("work that `whenUnanswered` allows has nothing to settle", async (t) => {
  const limiter = connect(t, await deadAddress(t), { whenUnanswered: "allow" });
  const amendment = await limiter.hold({}, (call) => call.settle({ tokens: 1 }));
  assert.equal(amendment.changed, false);
});
