// Runs the real express-rate-limit on Varco and on its memory store, with the same requests.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";
import { rateLimit } from "express-rate-limit";
import { VarcoStore } from "varco/express-rate-limit";
import { eventually, startCluster, STORES } from "./nodes.mjs";
import { connect, deadAddress, fakeNode, serve, sharedNode, unique } from "./support.mjs";

const node = await sharedNode();
const HOUR_MS = 3_600_000;
// The seconds in these depend on the instant at which each site got the request.
const TIMES = /^(retry-after|(x-)?ratelimit-reset|ratelimit)$/;

async function site(t, options) {
  const limit = rateLimit({
    windowMs: HOUR_MS,
    limit: 3,
    keyGenerator: (req) => req.query.user,
    handler: (req, res) => res.status(429).json(req.rateLimit.used),
    ...options,
  });
  const app = express().set("env", "test").use(limit);
  app.use((req, res) => res.status(Number(req.query.status)).json(req.rateLimit?.used));
  const addr = await serve(t, app);
  async function get(user, status = 200) {
    const response = await fetch(`http://${addr}/?${new URLSearchParams({ user, status })}`);
    const headers = Object.fromEntries(response.headers);
    delete headers.date;
    return { status: response.status, body: await response.text(), headers };
  }
  return { get, limit };
}

async function pair(t, options = {}, limiter = connect(t, node.http)) {
  const store = new VarcoStore(limiter, { prefix: unique() });
  const sites = [await site(t, options), await site(t, { ...options, store })];
  let slowestMs = 0;

  /** Requires the same answer of both, and returns its status. */
  async function get(user, status) {
    const began = performance.now();
    const want = await sites[0].get(user, status);
    const got = await sites[1].get(user, status);
    slowestMs = Math.max(slowestMs, performance.now() - began);
    for (const name of Object.keys(want.headers).filter((name) => TIMES.test(name))) {
      const [wanted, given] = [want, got].map(({ headers }) => /\d+$/.exec(headers[name])[0]);
      assert(
        Math.abs(given - wanted) <= 1 + (2 * slowestMs) / 1000,
        `${name}: ${given}, ${wanted}`,
      );
      got.headers[name] = got.headers[name].replace(/\d+$/, wanted);
    }
    assert.deepEqual(got, want);
    return got.status;
  }
  async function series(user, statuses) {
    const got = [];
    for (const status of statuses) got.push(await get(user, status));
    return got;
  }
  return { get, series, store, limits: sites.map(({ limit }) => limit) };
}

for (const standardHeaders of ["draft-6", "draft-7", "draft-8"]) {
  test(`the same verdicts and headers in ${standardHeaders}`, async (t) => {
    const { series } = await pair(t, { standardHeaders });
    for (const user of ["ada", "", "é\n☃", "x".repeat(9000)]) {
      assert.deepEqual(await series(user, Array(5).fill(200)), [200, 200, 200, 429, 429]);
    }
  });
}

test("a limit may be a function, or zero", async (t) => {
  const { series } = await pair(t, { limit: async (req) => req.query.user.length });
  assert.deepEqual(await series("a", [200, 200, 200]), [200, 429, 429]);
  assert.deepEqual(await series("bo", [200, 200, 200]), [200, 200, 429]);
  const closed = await pair(t, { limit: 0, validate: { limit: false } });
  assert.deepEqual(await closed.series("a", [200, 200]), [429, 429]);
});

test("failed requests are given back, and a denied one frees nothing", async (t) => {
  const { series } = await pair(t, { skipFailedRequests: true });
  const got = await series("ada", [200, 500, 500, 200, 404, 200, 200, 200, 200]);
  assert.deepEqual(got, [200, 500, 500, 200, 404, 200, 429, 429, 429]);
});

test("successful requests are given back", async (t) => {
  const { series } = await pair(t, { skipSuccessfulRequests: true });
  const got = await series("ada", [401, 200, 200, 401, 200, 401, 200, 401]);
  assert.deepEqual(got, [401, 200, 200, 401, 200, 401, 429, 429]);
});

test("a key is read and reset", async (t) => {
  const { series, limits } = await pair(t);
  const hits = () => Promise.all(limits.map(async (one) => (await one.getKey("ada"))?.totalHits));
  assert.deepEqual(await hits(), [undefined, undefined]);
  await series("ada", Array(5).fill(200));
  assert.deepEqual(await hits(), [5, 5]);
  await Promise.all(limits.map((one) => one.resetKey("ada")));
  assert.deepEqual(await series("ada", Array(4).fill(200)), [200, 200, 200, 429]);
});

test("a window ends one period after its first hit", async (t) => {
  const store = new VarcoStore(connect(t, node.http), { prefix: unique() });
  store.init({ limit: 1, windowMs: 500 });
  const began = Date.now();
  const first = await store.increment("ada");
  assert(first.resetTime >= began + 500 && first.resetTime <= Date.now() + 500);
  await sleep(first.resetTime - Date.now() + 5);
  assert.equal((await store.increment("ada")).totalHits, 1);
});

test("two limiters have their own counts, which two processes share", async (t) => {
  const user = unique();
  for (const want of [1, 2]) {
    const limiter = connect(t, node.http);
    for (const store of [new VarcoStore(limiter), new VarcoStore(limiter)]) {
      assert.equal((await (await site(t, { store })).get(user)).body, String(want));
    }
  }
});

test("a prefix keeps the counts through a change of limit, and a window is a year at most", async (t) => {
  const limiter = connect(t, node.http);
  const prefix = unique();
  async function hit(limit, windowMs) {
    const store = new VarcoStore(limiter, { prefix });
    store.init({ limit, windowMs });
    return (await store.increment("ada")).totalHits;
  }
  assert.deepEqual(
    [await hit(5, HOUR_MS), await hit(9, HOUR_MS), await hit(4, HOUR_MS)],
    [1, 2, 3],
  );
  await assert.rejects(hit(5, 367 * 24 * HOUR_MS), { name: "InvalidError" });
});

test("every hit given back closes the window, where memory keeps it", async (t) => {
  const store = new VarcoStore(connect(t, node.http), { prefix: unique() });
  store.init({ limit: 5, windowMs: HOUR_MS });
  await store.increment("ada");
  await store.decrement("ada");
  await sleep(20);
  const began = Date.now();
  assert((await store.increment("ada")).resetTime >= began + HOUR_MS);
});

test("concurrent hits admit exactly the limit, while denied ones are given back", async (t) => {
  const store = new VarcoStore(connect(t, node.http), { prefix: unique() });
  const { get } = await site(t, { store, limit: 10, skipFailedRequests: true });
  const answers = await Promise.all(Array.from({ length: 60 }, () => get("ada")));
  assert.equal(answers.filter(({ status }) => status === 200).length, 10);
  assert.equal((await get("ada")).status, 429);
});

test("a token without `refund` gives nothing back, and the log says so", async (t) => {
  const token = await node.cli("token", "create", "site", "--can", "check");
  const limiter = connect(t, node.http, { token });
  const store = new VarcoStore(limiter, { prefix: unique() });
  const { get, limit } = await site(t, { store, skipFailedRequests: true });
  await get("ada", 500);
  assert.equal((await get("ada")).body, "2");
  assert.match(limiter.logged.join(), /could not be given back.*refund/);
  await assert.rejects(limit.resetKey("ada"), /support/);
});

test("with no node in reach, the client's choice holds", async (t) => {
  const dead = await deadAddress(t);
  for (const [whenUnanswered, status] of Object.entries({ fail: 500, allow: 200, deny: 429 })) {
    const { get } = await site(t, { store: new VarcoStore(connect(t, dead, { whenUnanswered })) });
    assert.equal((await get("ada")).status, status);
  }
});

test("a policy without the store's limit is an error", async (t) => {
  const store = new VarcoStore(connect(t, (await fakeNode(t)).addr, { whenUnanswered: "allow" }));
  store.init({ limit: 1, windowMs: 1000 });
  await assert.rejects(store.increment("ada"), /copy it from stores.yaml/);
});

test("the node in use is killed half way, and no count is lost", async (t) => {
  const cluster = await startCluster(STORES, { names: ["a", "b", "c"] });
  t.after(cluster.close);
  const limiter = connect(t, cluster.addrs);
  const { series, store } = await pair(t, { limit: 4 }, limiter);
  const users = Array.from({ length: 24 }, (_, i) => `user-${i}`);
  for (const user of users) await series(user, [200, 200]);

  const checks = await Promise.all(cluster.addrs.map(checksAnswered));
  await cluster.nodes[checks.indexOf(Math.max(...checks))].kill();
  // Until its keys have new owners, `on_partition` decides, and memory has no such state. So these
  // hits are not compared, but each one that is admitted must be counted.
  const during = new VarcoStore(limiter);
  const { get } = await site(t, { limit: 1000, store: during });
  const answers = await Promise.all(users.map((user) => get(user)));
  const admitted = users.filter((_, i) => answers[i].status === 200);
  assert(admitted.length > 0);

  for (const user of users) {
    const attributes = { store: "fixed-window", store_key: store.prefix + user };
    await eventually(async () => !(await limiter.limits({ attributes })).degraded);
    assert.deepEqual(await series(user, [200, 200, 200]), [200, 200, 429]);
  }
  for (const user of admitted) await eventually(() => during.get(user));
});

async function checksAnswered(addr) {
  const metrics = await (await fetch(`http://${addr}/metrics`)).text();
  const counts = [...metrics.matchAll(/^varco_checks_total\S* (\d+)$/gm)];
  return counts.reduce((sum, [, count]) => sum + Number(count), 0);
}
