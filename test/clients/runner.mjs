// The runner of the Node client, as doc.go describes it. It needs api/typescript to have been built.

import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const require = createRequire(new URL("../../api/typescript/", import.meta.url));
const express = require("express");
const varco = require("varco");
const { middleware } = require("varco/express");

const ERRORS = {
  InvalidError: "invalid",
  ForbiddenError: "forbidden",
  UnansweredError: "unanswered",
};

let limiter;

function described(answer) {
  return {
    ...answer,
    remaining: answer.limits.map((limit) => limit.remaining),
    retries: answer.retryAfterMs > 0,
    unknown_units: answer.unknownUnits,
  };
}

async function throughExpress({ peer, method, path, host, headers }) {
  const server = express()
    .use(middleware(limiter), (_, response) => response.send("served"))
    .listen(0, "127.0.0.1")
    .on("connection", (socket) => Object.defineProperty(socket, "remoteAddress", { value: peer }));
  await once(server, "listening");
  const lines = ["Host", host, ...headers.flatMap(({ name, value }) => [name, value])];
  const { address, port } = server.address();
  const request = httpRequest({ host: address, port, method, path, headers: lines, agent: false });
  const [response] = await once(request.end(), "response");
  const body = await text(response);
  server.close();
  const status = response.statusCode;
  return { status, headers: response.headers, body: status === 200 ? body : JSON.parse(body) };
}

const CALLS = {
  async open({ addrs, token, when_unanswered, timeout_ms }) {
    await limiter?.close();
    const options = { addrs, token, whenUnanswered: when_unanswered, timeoutMs: timeout_ms };
    limiter = new varco.Client(options);
    return {};
  },
  check: (request) => limiter.check(request).then(described),
  check_batch: async ({ checks }) => ({
    decisions: (await limiter.checkBatch(checks)).map(described),
  }),
  limits: (request) => limiter.limits(request).then(described),
  charge: (request) => limiter.charge(request).then(described),
  reserve: ({ ttl_ms, ...rest }) => limiter.reserve({ ...rest, ttlMs: ttl_ms }).then(described),
  settle: ({ reservation, units }) => limiter.settle(reservation, units),
  extend: ({ reservation, ttl_ms }) => limiter.extend(reservation, ttl_ms),
  middleware: ({ incoming }) => throughExpress(incoming),
};

function failed(error) {
  return { error: ERRORS[error.name] ?? error.stack };
}

// The last client is left open, and must not keep the process alive.
for await (const line of createInterface({ input: process.stdin })) {
  const { call, requests } = JSON.parse(line);
  const results = await Promise.all(requests.map((request) => CALLS[call](request).catch(failed)));
  console.log(JSON.stringify(results));
}
