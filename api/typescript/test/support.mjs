import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { after } from "node:test";
import { Client } from "varco";
import { PATIENCE_MS, startCluster, STORES } from "./nodes.mjs";

export const POLICY = `${STORES}
  - {name: calls, per: user, rate: 1000/day, algorithm: sliding_log}
  - {name: tokens, per: tenant, unit: tokens, rate: 10000/day, algorithm: sliding_log}
  - {name: slots, per: job, algorithm: concurrency, max: 1}
  - {name: plan, per: customer_id, rate: 10/month, algorithm: fixed_window, usage: {keep: 30d}}
  - {name: spend, per: spender, currency: USD, rate: 1.00/hour, cost: 0.01}
  - {name: hot, per: hot, rate: 100000/s}
  - {name: key, per: api_key, match: {path: /api/*}, rate: 2/day, algorithm: sliding_log}
  - {name: door, per: ip, match: {path: /door}, rate: 1000/day, algorithm: sliding_log}
  - {name: llm, per: [api_key, model], unit: tokens, rate: 10000/day, algorithm: sliding_log}
  - {name: paced, per: paced, rate: 1/hour, burst: 5, algorithm: leaky_bucket}
identify: {headers: {api_key: X-Api-Key}}
`;

/** A subject that no other test has. */
export const unique = randomUUID;

/** One node for all the tests of a file. */
export async function sharedNode() {
  const cluster = await startCluster(POLICY);
  after(cluster.close);
  return cluster.nodes[0];
}

/** A patient client, which keeps what it logs in `logged`. */
export function connect(t, addrs, options = {}) {
  const logged = [];
  const log = (message) => logged.push(message);
  const client = new Client({ addrs, timeoutMs: PATIENCE_MS, silenceMs: 10_000, log, ...options });
  t.after(() => client.close());
  return Object.assign(client, { logged });
}

/** Returns the address at which a server, or a handler, is served until the test ends. */
export async function serve(t, handler) {
  const server = typeof handler === "function" ? createServer(handler) : handler;
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

export const ALLOWED = { allowed: true, status: 200, degraded: false, limits: [] };

/** A node that does as it is told. `answer` returns [status, body, headers], or nothing to hang up. */
export async function fakeNode(t, answer = allowAll) {
  const fake = { answer, calls: [], beats: 0, stale: false, headers: ["x-api-key"] };
  fake.addr = await serve(t, async (request, response) => {
    if (request.url === "/v1/heartbeat") {
      fake.beats++;
      response.end(JSON.stringify({ identify_headers: fake.headers, stale: fake.stale }));
      return;
    }
    const call = { path: request.url, body: await json(request) };
    fake.calls.push(call);
    const [status, body, headers] = (await fake.answer(call)) ?? [];
    if (status) response.writeHead(status, headers).end(JSON.stringify(body));
    else response.destroy();
  });
  return fake;
}

export function allowAll({ body }) {
  return [200, body.checks ? { decisions: body.checks.map(() => ALLOWED) } : ALLOWED];
}

/** An address at which every connection is dropped. */
export function deadAddress(t) {
  return serve(
    t,
    createServer().on("connection", (socket) => socket.destroy()),
  );
}
