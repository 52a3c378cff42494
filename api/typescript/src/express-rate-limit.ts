// A store for express-rate-limit. The nodes need `store-fixed-window` of deploy/examples/stores.yaml.

import { createHash, randomUUID } from "node:crypto";
import type { ClientRateLimitInfo, Options, Store } from "express-rate-limit";
import { Client } from "./client.js";
import { InvalidError, UnansweredError } from "./errors.js";
import type { Attributes, Decision, Limit, Request, Standing } from "./index.js";
import { refuseUnknown } from "./settings.js";

const LIMIT = "store-fixed-window";
// A limit that is a function is known only after the hit, so the nodes just count, up to this.
const COUNT_ONLY = 1e9;
// A longer key is hashed, so that no end user can make a hit invalid by its length.
const LONGEST_KEY = 512;
// Past this many keys with hits that the nodes did not count, the older half is forgotten.
const MAX_UNCOUNTED_KEYS = 100_000;

/** How many stores of each client have had each default prefix. */
const namesakes = new WeakMap<Client, Map<string, number>>();

export interface StoreOptions {
  /** Names this limiter's keys. By default it is made of its limit and window. */
  prefix?: string;
}

export class VarcoStore implements Store {
  prefix: string | undefined;
  readonly #limiter: Client;
  #size = COUNT_ONLY;
  #windowMs = 0;
  #rates: Record<string, string> = {};
  /**
   * The library counts a denied hit, and may give it back. The nodes deny without a write, so such
   * hits are counted here, where giving one back cannot refund a hit that was really taken.
   */
  readonly #uncounted = new Map<string, { hits: number; until: number }>();
  /** The library does not wait for a refund, and the key's next hit must not overtake it. */
  readonly #refunds = new Map<string, Promise<unknown>>();

  constructor(limiter: Client, { prefix, ...unknown }: StoreOptions = {}) {
    if (!(limiter instanceof Client)) throw new TypeError("the store needs a Client");
    refuseUnknown(unknown);
    this.#limiter = limiter;
    this.prefix = prefix;
  }

  init({ limit, windowMs }: Options): void {
    const isKnown = typeof limit === "number" && limit >= 1 && limit < COUNT_ONLY;
    this.#size = isKnown ? Math.floor(limit) : COUNT_ONLY;
    this.#windowMs = Math.ceil(windowMs);
    const rate = `${this.#size}/${this.#windowMs}ms`;
    this.#rates = { [LIMIT]: rate };
    this.prefix ??= this.#uniquePrefix(rate);
  }

  async increment(key: string): Promise<ClientRateLimitInfo> {
    const refund = this.#refunds.get(key);
    if (refund) await refund;
    let decision = await this.#limiter.check(this.#requestOf(key));
    if (this.#size === COUNT_ONLY && decision.degraded && !decision.unanswered) {
      // A lease can bound a limit that it knows, and cannot tell a count.
      decision = this.#limiter.decideInstead(new UnansweredError("the key has no owner in reach"));
    }
    const own = ownLimit(decision);
    const until = Date.now() + (decision.retryAfterMs || own?.resetMs || this.#windowMs);
    const resetTime = new Date(until);
    if (decision.allowed && own) return { totalHits: Math.max(1, this.#hits(own)), resetTime };
    const uncounted = this.#addUncounted(key, until);
    return { totalHits: decision.allowed ? 1 : this.#size + uncounted, resetTime };
  }

  async decrement(key: string): Promise<void> {
    const uncounted = this.#uncountedOf(key);
    if (uncounted) {
      uncounted.hits--;
      if (uncounted.hits === 0) this.#uncounted.delete(key);
      return;
    }
    const refund = this.#refund(key);
    const all = Promise.all([this.#refunds.get(key), refund]).then(() => undefined);
    this.#refunds.set(key, all);
    await all;
    if (this.#refunds.get(key) === all) this.#refunds.delete(key);
  }

  async get(key: string): Promise<ClientRateLimitInfo | undefined> {
    await this.#refunds.get(key);
    const own = ownLimit(await this.#limiter.limits(this.#requestOf(key)));
    if (!own || this.#hits(own) <= 0) return undefined;
    const denied = own.remaining === 0 ? (this.#uncountedOf(key)?.hits ?? 0) : 0;
    return { totalHits: this.#hits(own) + denied, resetTime: new Date(Date.now() + own.resetMs) };
  }

  async resetKey(key: string): Promise<void> {
    await this.#limiter.reset({ limit: LIMIT, attributes: this.#attributesOf(key) });
    this.#uncounted.delete(key);
  }

  /** Limiters with the same numbers each have their own counts, as they do in memory. */
  #uniquePrefix(rate: string): string {
    const counts = namesakes.get(this.#limiter) ?? new Map<string, number>();
    const ordinal = (counts.get(rate) ?? 0) + 1;
    counts.set(rate, ordinal);
    namesakes.set(this.#limiter, counts);
    return `${rate}#${ordinal}:`;
  }

  #attributesOf(key: string): Attributes {
    // A key generator in plain JavaScript may return anything.
    const text = String(key);
    const name = text.length > LONGEST_KEY ? createHash("sha256").update(text).digest("hex") : text;
    return { store: "fixed-window", store_key: `${this.prefix}${name}` };
  }

  #requestOf(key: string): Request {
    return { attributes: this.#attributesOf(key), rates: this.#rates };
  }

  /** By the code's limit, so that what remains is right under an override or a grant too. */
  #hits(own: Limit): number {
    return (this.#size === COUNT_ONLY ? own.capacity : this.#size) - own.remaining;
  }

  /** It never rejects, since the answer has been sent and a later hit waits for this. */
  async #refund(key: string): Promise<void> {
    try {
      await this.#limiter.charge({ ...this.#requestOf(key), cost: -1, id: randomUUID() });
    } catch (error) {
      this.#limiter.log(`a hit could not be given back: ${String(error)}`);
    }
  }

  #uncountedOf(key: string): { hits: number } | undefined {
    const entry = this.#uncounted.get(key);
    return entry && entry.until > Date.now() ? entry : undefined;
  }

  /** Returns how many the key now has. */
  #addUncounted(key: string, until: number): number {
    const hits = (this.#uncountedOf(key)?.hits ?? 0) + 1;
    this.#uncounted.set(key, { hits, until });
    if (this.#uncounted.size > MAX_UNCOUNTED_KEYS) this.#forgetOlderHalf();
    return hits;
  }

  #forgetOlderHalf(): void {
    for (const key of this.#uncounted.keys()) {
      if (this.#uncounted.size <= MAX_UNCOUNTED_KEYS / 2) return;
      this.#uncounted.delete(key);
    }
  }
}

/** Returns nothing if the hit was not counted against any number. */
function ownLimit(answer: Decision | Standing): Limit | undefined {
  if ("unanswered" in answer && answer.unanswered) return undefined;
  const own = answer.limits.find(({ name }) => name === LIMIT);
  if (!own) throw new InvalidError(`no hit meets ${LIMIT}: copy it from stores.yaml`);
  return own.unlimited ? undefined : own;
}
