// Runs real nodes on free ports of 127.0.0.1, for the tests and the benchmark.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

export const run = promisify(execFile);
export const ROOT = join(import.meta.dirname, "../../..");
export const STORES = readFileSync(join(ROOT, "deploy/examples/stores.yaml"), "utf8");
/** It only ends a test that would hang. */
export const PATIENCE_MS = 60_000;

const env = Object.fromEntries(Object.entries(process.env).filter(([k]) => !/^VARCO_/.test(k)));

export async function eventually(condition) {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    const result = await condition();
    if (result) return result;
    assert(performance.now() < deadline, `it never held that ${condition}`);
    await sleep(10);
  }
}

export function temporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "varco-"));
  process.once("exit", () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

async function build() {
  const binary = join(temporaryDirectory(), "varco");
  await run("go", ["build", "-o", binary, "./cmd/varco"], { cwd: ROOT });
  return binary;
}

const binary = process.env.VARCO_TEST_BINARY || (await build());

/** Starts a program that does not outlive this one, and waits for its output to match. */
export async function launch(command, args, ready, options = {}) {
  const child = spawn(command, args, { env, ...options });
  const closed = once(child, "close");
  const end = () => child.kill("SIGKILL");
  process.prependListener("exit", end);
  let log = "";
  for (const output of [child.stdout, child.stderr]) output.on("data", (data) => (log += data));
  const match = await eventually(() => {
    assert.equal(child.exitCode, null, log);
    return ready.exec(log);
  });
  async function kill() {
    process.off("exit", end);
    end();
    await closed;
  }
  return { match, kill, pid: child.pid };
}

export async function startCluster(policy, { names = ["a"], flags = [], waitFlags = [] } = {}) {
  const directory = temporaryDirectory();
  writeFileSync(join(directory, "policy.yaml"), policy);
  const nodes = [];
  for (const name of names) {
    const args = ["serve", "--name", name, "--data-dir", name, "--policy", "policy.yaml"];
    args.push("--bootstrap", names.join(), "--join", nodes.map((node) => node.gossip).join());
    args.push(...["http", "grpc", "peer", "gossip"].map((port) => `--${port}-port=0`));
    // So that a busy machine does not look like an outage.
    args.push("--peer-timeout", "1s", ...flags);
    const listening = /http=(\S+) grpc=(\S+) peer=\S+ gossip=(\S+)\s/;
    const { match, kill, pid } = await launch(binary, args, listening, { cwd: directory });
    const [, http, grpc, gossip] = match;
    const cli = async (...words) => (await run(binary, [...words, "--addr", grpc], { env })).stdout;
    nodes.push({ http, grpc, gossip, cli, kill, pid });
  }
  for (const node of nodes) await node.cli("wait", ...waitFlags);
  const close = () => Promise.all(nodes.map((node) => node.kill()));
  return { nodes, addrs: nodes.map((node) => node.http), close };
}
