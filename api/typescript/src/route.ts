// The rules of failover. They do no I/O.

import { Rank, type Call } from "./calls.js";
import {
  ClosedError,
  ForbiddenError,
  InvalidError,
  NeedsUpgradeError,
  NotFoundError,
  OverloadedError,
  UnansweredError,
  type VarcoError,
} from "./errors.js";
import type { Failure } from "./http.js";
import type { Node, Region } from "./nodes.js";
import type { Answer } from "./parse.js";

const MAX_TRIES = 3;
const LONGEST_REST_MS = 30_000;
// How often a call looks again while the client is finding out whether a node is up.
const LOOK_AGAIN_MS = 2;

// Every node would give the same refusal.
const FINAL: Record<number, typeof VarcoError> = {
  400: InvalidError,
  404: NotFoundError,
  409: NeedsUpgradeError,
  413: InvalidError,
};

/** One call's way from node to node. After each `next`, tell it what happened there. */
export class Route<T> {
  readonly deadline: number;
  /** How many times a node may have acted on the call. */
  #tries = 0;
  readonly #passed = new Set<Node>();
  readonly #brokeAtBeat = new Map<Node, number>();
  #failure = "";
  #forbidden = false;

  constructor(
    private readonly region: Region,
    private readonly call: Call<T>,
    private readonly began: number,
  ) {
    this.deadline = began + (call.waitMs ?? 0) + region.settings.timeoutMs;
  }

  /**
   * Returns the node to try or the milliseconds to pause, or throws why the call has failed.
   *
   * It pauses only for a node that may yet turn out to be up, so that an outage does not cost
   * every call its timeout.
   */
  next(now: number): Node | number {
    if (this.region.closed) throw new ClosedError();
    if (this.#tries >= (this.call.once ? 1 : MAX_TRIES)) throw this.#error();
    if (now >= this.deadline) {
      this.#failure = `the timeout of ${this.region.settings.timeoutMs} ms ran out`;
      throw this.#error();
    }
    let cutOff: Node | undefined;
    let undecided = false;
    let firstRested = Infinity;
    for (const node of this.region.nodes) {
      if (node.down || this.#passed.has(node)) continue;
      const restsUntil = node.restsUntil.get(this.call.rank) ?? 0;
      if (node.beats === (this.#brokeAtBeat.get(node) ?? 0)) undecided = true;
      else if (restsUntil > now) firstRested = Math.min(firstRested, restsUntil);
      else if (node.cutOff) cutOff ??= node;
      else return node;
    }
    if (cutOff) return cutOff;
    if (undecided) return LOOK_AGAIN_MS;
    if (firstRested < this.deadline) {
      // Calls that were refused together must not return together.
      const rest = firstRested - now;
      return rest + (Math.random() * Math.min(rest, this.deadline - firstRested)) / 2;
    }
    if (firstRested < Infinity && this.#tries === 0) {
      throw new OverloadedError("the nodes are overloaded, and counted nothing");
    }
    throw this.#error();
  }

  /** What was waited on a node that failed is not waited again. */
  body(now: number): string {
    const { body, waitMs } = this.call;
    if (!waitMs) return body;
    const left = Math.max(0, Math.round(this.began + waitMs - now));
    return JSON.stringify({ ...(JSON.parse(body) as object), wait_ms: left });
  }

  failed(node: Node, { cause, sent }: Failure): void {
    this.#failure = `${node.name}: ${cause}`;
    if (!sent) {
      this.#passed.add(node);
      return;
    }
    // The address may be a load balancer's, so it gets another try after its next heartbeat.
    this.#brokeAtBeat.set(node, node.beats);
    this.#tries++;
  }

  /** Returns the result if there is one, and throws a refusal that is final. */
  answered(node: Node, answer: Answer, now: number): { result: T } | undefined {
    const { status, json } = answer;
    // A denial has a status of its own, which may be 403.
    if (json && (status === 200 || "allowed" in json)) {
      return { result: this.call.read(json as never, this.#tries > 0) };
    }
    const { detail, outcome } = (json ?? {}) as { detail?: string; outcome?: string };
    const Final = FINAL[status];
    if (detail && Final) throw new Final(detail);
    if (outcome === "shed") {
      // The rest covers only what is shed as soon, so a batch keeps no settlement away.
      const until = now + Math.min(answer.retryAfterMs, LONGEST_REST_MS);
      for (let rank = Rank.Batch; rank <= this.call.rank; rank++) node.restsUntil.set(rank, until);
      return undefined;
    }
    this.#failure = `${node.name}: ${detail ?? `it answered ${status}`}`;
    this.#passed.add(node);
    if (status === 401 || status === 403) this.#forbidden = true;
    else this.#tries++;
    return undefined;
  }

  #error(): VarcoError {
    if (this.#forbidden && this.#tries === 0) {
      return new ForbiddenError(`not allowed by ${this.#failure}`);
    }
    const downs = this.region.nodes.map((node) => `${node.name}: ${node.down}`).join("; ");
    return new UnansweredError(`no node answered: ${this.#failure || downs}`, this.#tries > 0);
  }
}
