// The same requests, through each real framework.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { createAdaptorServer } from "@hono/node-server";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import * as forExpress from "varco/express";
import * as forFastify from "varco/fastify";
import * as forHono from "varco/hono";
import { eventually, temporaryDirectory } from "./nodes.mjs";
import { connect, deadAddress, fakeNode, serve, sharedNode, unique } from "./support.mjs";

const node = await sharedNode();

// Each serves `handle`, which takes the admission and returns the pieces of a body.
const FRAMEWORKS = {
  Express: {
    server: (limiter, options, handle) =>
      createServer(
        express()
          .set("env", "test")
          .use(forExpress.middleware(limiter, options))
          .use(async (req, res) => Readable.from(await handle(req.varco)).pipe(res)),
      ),
    teapot: (_, req, res) => setImmediate(() => res.status(418).end()),
  },
  Fastify: {
    async server(limiter, options, handle) {
      const app = Fastify().addHook("onRequest", forFastify.middleware(limiter, options));
      await app.get("/*", async (request) => Readable.from(await handle(request.varco))).ready();
      return app.server;
    },
    teapot: (_, request, reply) => void setImmediate(() => reply.code(418).send()),
  },
  Hono: {
    server(limiter, options, handle) {
      const app = new Hono().use(forHono.middleware(limiter, options));
      app.onError((_, c) => c.text("failed", 500));
      app.get("*", async (c) => {
        const body = ReadableStream.from(await handle(c.var.varco));
        return new Response(body.pipeThrough(new TextEncoderStream()));
      });
      return createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false });
    },
    teapot: (_, c) => c.body(null, 418),
  },
};

async function open(where, path, headers = {}) {
  const [response] = await once(httpRequest({ ...where, path, headers }).end(), "response");
  return response;
}

async function get(where, path, headers) {
  const response = await open(where, path, headers);
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

for (const [name, framework] of Object.entries(FRAMEWORKS)) {
  async function site(t, limiter, options = {}, handle = () => ["served"]) {
    const [host, port] = (await serve(t, await framework.server(limiter, options, handle))).split(
      ":",
    );
    return { host, port };
  }

  test(`${name} answers as forward-auth does`, async (t) => {
    const left = (admission) => [`${admission.decision.limits[0].remaining} left`];
    const app = await site(t, connect(t, node.http), {}, left);
    const gateway = { host: "127.0.0.1", port: node.http.split(":")[1] };
    const [ours, theirs] = [{ "x-api-key": unique() }, { "x-api-key": unique() }];
    for (const body of ["1 left", "0 left", undefined]) {
      const got = await get(app, "/api/search?q=1", ours);
      const want = await get(gateway, "/v1/auth/envoy/api/search?q=1", theirs);
      assert.equal(got.status, want.status);
      for (const header of ["ratelimit-policy", "x-ratelimit-limit", "x-ratelimit-remaining"]) {
        assert.equal(got.headers[header], want.headers[header]);
      }
      if (body) {
        assert.equal(got.body, body);
        continue;
      }
      const [problem, wanted] = [JSON.parse(got.body), JSON.parse(want.body)];
      assert.deepEqual({ ...problem, retry_after_ms: 0 }, { ...wanted, retry_after_ms: 0 });
      assert.equal(got.headers["retry-after"], String(Math.ceil(problem.retry_after_ms / 1000)));
      assert.equal(got.headers["content-type"], "application/problem+json");
    }
  });

  test(`${name} counts a path however it is spelt, and a key that is not UTF-8`, async (t) => {
    const app = await site(t, connect(t, node.http));
    for (const path of ["/%61pi/a", "http://shop.example/api/a?b", "/api\\a#b"]) {
      const { status, headers } = await get(app, path, { "x-api-key": `\xff${unique()}` });
      // Hono's server refuses a backslash by itself.
      if (name === "Hono" && path.includes("\\")) assert.equal(status, 400);
      else assert.equal(headers["x-ratelimit-remaining"], "1", path);
    }
  });

  test(`${name} sends only the headers that the policy reads`, async (t) => {
    const fake = await fakeNode(t);
    const app = await site(t, connect(t, fake.addr));
    const key = Buffer.from("clé").toString("latin1");
    await get(app, "/a?secret", { "X-Api-Key": key, cookie: "secret", host: "shop.example" });
    const headers = [{ name: "x-api-key", value: "clé" }];
    const incoming = {
      peer: "127.0.0.1",
      method: "GET",
      path: "/a",
      host: "shop.example",
      headers,
    };
    assert.deepEqual(fake.calls[0].body, { incoming });
  });

  test(`${name} takes a peer on a Unix socket for this machine`, async (t) => {
    const fake = await fakeNode(t);
    const socketPath = join(temporaryDirectory(), "socket");
    const server = await framework.server(connect(t, fake.addr), {}, () => ["served"]);
    await once(server.listen(socketPath), "listening");
    t.after(() => server.close().closeAllConnections());
    await get({ socketPath }, "/");
    assert.equal(fake.calls[0].body.incoming.peer, "127.0.0.1");
  });

  test(`${name} takes the application's description and refusal`, async (t) => {
    let own;
    let served = 0;
    const options = { describe: async () => own(), denied: framework.teapot, maxDelayMs: 50 };
    const app = await site(t, connect(t, node.http), options, () => [String(++served)]);
    const status = async (describe) => {
      own = describe;
      return (await get(app, "/")).status;
    };
    assert.equal(await status(() => ({ attributes: { user: unique() }, cost: 1001 })), 418);
    assert.equal(await status(() => ({ cost: -1 })), 400);
    assert.equal(await status(assert.fail), 500);
    assert.equal(served, 0);

    const paced = { attributes: { paced: unique() } };
    await status(() => paced);
    const began = performance.now();
    assert.equal(await status(() => paced), 200);
    assert(performance.now() - began >= 45, "a leaky bucket's delay was skipped");
  });

  test(`${name} follows the choice for no answer`, async (t) => {
    const dead = await deadAddress(t);
    for (const [whenUnanswered, options, status] of [
      ["fail", {}, 503],
      ["fail", { failed: framework.teapot }, 418],
      ["fail", { describe: () => false }, 200],
      ["allow", { holdMs: 1000 }, 200],
      ["deny", {}, 429],
    ]) {
      const answer = await get(await site(t, connect(t, dead, { whenUnanswered }), options), "/");
      assert.equal(answer.status, status);
      assert.doesNotMatch(answer.body, /127\.0\.0\.1/);
    }
  });

  test(`${name} holds a slot until the answer ends, however it does`, async (t) => {
    const limiter = connect(t, node.http);
    const attributes = { job: unique(), tenant: unique() };
    const describe = () => ({ attributes, units: { tokens: 100 } });
    const isFree = async () => (await limiter.limits({ attributes })).allowed;
    let handle;
    const app = await site(t, limiter, { holdMs: 600_000, describe }, (held) => handle(held));

    handle = () => ["served"];
    await get(app, "/");
    await eventually(isFree);

    handle = assert.fail;
    assert.equal((await get(app, "/")).status, 500);
    await eventually(isFree);

    handle = async ({ reservation }) => [String((await reservation.settle({ tokens: 7 })).changed)];
    assert.equal((await get(app, "/")).body, "true");

    handle = async function* () {
      yield "the first piece";
      await new Promise(() => {});
    };
    const streaming = await open(app, "/");
    assert.equal((await get(app, "/")).status, 429);
    streaming.destroy();
    await eventually(isFree);
    const tokens = await limiter.bucket({
      limit: "tokens",
      attributes: { tenant: attributes.tenant },
    });
    assert.equal(tokens.used, 100 + 100 + 7 + 100);
  });
}

test("Express gives the whole path from under a mount", async (t) => {
  const app = express().use("/api", forExpress.middleware(connect(t, node.http)));
  const headers = { "x-api-key": unique() };
  const response = await fetch(`http://${await serve(t, app)}/api/a`, { headers });
  assert.equal(response.headers.get("x-ratelimit-remaining"), "1");
});

test("the frameworks' own ways to test a request are counted by ip too", async (t) => {
  const limiter = connect(t, node.http);
  const fastify = Fastify().addHook("onRequest", forFastify.middleware(limiter, { holdMs: 1000 }));
  const injected = await fastify.get("/door", () => "in").inject("/door");
  assert.equal(injected.headers["x-ratelimit-remaining"], "999");
  const hono = new Hono().use(forHono.middleware(limiter, { holdMs: 1000 }));
  const response = await hono.get("/door", (c) => c.text("in")).request("/door");
  assert.equal(response.headers.get("x-ratelimit-remaining"), "999");
});
