// Takes a call along its route.

import { setTimeout as sleep } from "node:timers/promises";
import type { Call } from "./calls.js";
import { OverloadedError } from "./errors.js";
import type { Exchange, Failure } from "./http.js";
import type { Region } from "./nodes.js";
import type { Answer } from "./parse.js";
import { Route } from "./route.js";

const MAX_CALLS = 16 << 10;

export class Sender {
  #calls = 0;

  constructor(private readonly region: Region) {}

  async send<T>(call: Call<T>, signal?: AbortSignal, began = performance.now()): Promise<T> {
    if (this.#calls >= MAX_CALLS) {
      throw new OverloadedError("too many calls are waiting in this process");
    }
    this.region.watch();
    this.#calls++;
    try {
      return await this.#follow(new Route(this.region, call, began), call, signal);
    } finally {
      this.#calls--;
    }
  }

  async #follow<T>(route: Route<T>, call: Call<T>, signal?: AbortSignal): Promise<T> {
    for (;;) {
      signal?.throwIfAborted();
      const now = performance.now();
      const node = route.next(now);
      if (typeof node === "number") {
        // An abort ends the pause, and the top of the loop throws its reason.
        await sleep(node, undefined, { signal }).catch(() => undefined);
        continue;
      }
      const pool = call.waitMs ? node.waitingCalls : node.calls;
      const exchange = pool.exchange(call.path, route.body(now));
      const outcome = await within(exchange, route.deadline - now, signal);
      if ("cause" in outcome) {
        route.failed(node, outcome);
        continue;
      }
      const answered = route.answered(node, outcome, performance.now());
      if (answered) return answered.result;
    }
  }
}

async function within(
  exchange: Exchange,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<Answer | Failure> {
  // Timers run before sockets are read, so a loop that was blocked gets one more look at them.
  const timer = setTimeout(() => setImmediate(() => exchange.abort("it timed out")), timeoutMs);
  const hangUp = () => exchange.abort("the call was aborted");
  signal?.addEventListener("abort", hangUp);
  const outcome = await exchange.outcome;
  signal?.removeEventListener("abort", hangUp);
  clearTimeout(timer);
  return outcome;
}

/** Rejects when the signal aborts, and leaves the work to go on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason as Error);
    signal.addEventListener("abort", abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
