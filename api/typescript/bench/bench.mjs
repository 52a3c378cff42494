// Serves Express on one Varco node and on one Redis, and compares requests a second.
//
//   node bench/bench.mjs [--seconds 2] [--rounds 5] [--connections 64] [--durable]
//
// It needs redis-server. With --durable, Redis syncs each hit to disk, as the store does.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { launch, startCluster, STORES, temporaryDirectory } from "../test/nodes.mjs";

const KEYS = 1000;
// The compiler of a Node process needs some thousands of requests to reach its speed.
const WARM_UP_ROUNDS = 2;
const POLICY = `${STORES}
  - {name: api, per: api_key, algorithm: fixed_window, rate: 1000000/minute}
identify: {headers: {api_key: X-Api-Key}}
`;

const { values: options } = parseArgs({
  options: {
    seconds: { type: "string", default: "2" },
    rounds: { type: "string", default: "5" },
    connections: { type: "string", default: "64" },
    durable: { type: "boolean", default: false },
  },
});
const [seconds, rounds, connections] = ["seconds", "rounds", "connections"].map((name) => {
  assert(Number(options[name]) > 0, `--${name} must be a positive number`);
  return Number(options[name]);
});

async function startRedis() {
  const free = createServer().listen(0, "127.0.0.1");
  await once(free, "listening");
  const { port } = free.address();
  await once(free.close(), "close");
  const args = ["--bind", "127.0.0.1", "--port", port, "--save", ""];
  if (options.durable) args.push("--appendonly", "yes", "--appendfsync", "always");
  await launch("redis-server", args, /Ready to accept/, { cwd: temporaryDirectory() });
  return `redis://127.0.0.1:${port}`;
}

async function startApp(kind, address) {
  const program = join(import.meta.dirname, "app.mjs");
  const { match } = await launch(process.execPath, [program, kind, address], /port (\d+)\n/);
  return Number(match[1]);
}

/** Asks on one connection until `end`, and returns how often. Every answer must be a counted 200. */
function user(port, end) {
  const socket = connect(port, "127.0.0.1").setEncoding("latin1");
  const ask = () => {
    const key = Math.floor(Math.random() * KEYS);
    socket.write(`GET / HTTP/1.1\r\nHost: bench\r\nX-Api-Key: k${key}\r\n\r\n`);
  };
  let served = 0;
  let received = "";
  socket.on("data", (data) => {
    received += data;
    if (!received.includes("\r\n\r\n")) return;
    assert.match(received, /^HTTP\/1.1 200 .*x-ratelimit-remaining/is);
    if (!received.endsWith("served")) return;
    received = "";
    served++;
    if (performance.now() < end) ask();
    else socket.end();
  });
  ask();
  return once(socket, "close").then(() => served);
}

async function requestsASecond(port) {
  const began = performance.now();
  const users = Array.from({ length: connections }, () => user(port, began + 1000 * seconds));
  const served = (await Promise.all(users)).reduce((sum, count) => sum + count);
  return (1000 * served) / (performance.now() - began);
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const [node] = (await startCluster(POLICY)).addrs;
const apps = [
  { title: "rate-limit-redis", port: await startApp("redis", await startRedis()), rates: [] },
  { title: "varco/express-rate-limit", port: await startApp("store", node), rates: [] },
  { title: "varco/express", port: await startApp("middleware", node), rates: [] },
];
// They take turns, so that a change in the machine's load falls on all.
for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
  for (const { port, rates } of apps) {
    const rate = await requestsASecond(port);
    if (round >= 0) rates.push(rate);
  }
}
console.log(`${"".padEnd(26)}Requests a second   Ratio`);
for (const { title, rates } of apps) {
  const ratio = median(rates) / median(apps[0].rates);
  const figures = median(rates).toFixed(0).padStart(17) + ratio.toFixed(2).padStart(8);
  console.log(title.padEnd(26) + figures);
}
// That ends the programs that were launched.
process.exit();
