import type { Amendment, Block, Decision, Standing } from "./answers.js";
import { Batcher } from "./batch.js";
import * as billing from "./billing.js";
import type { Bucket, Grant, Override, Page, Revocation, Subject, UsageRow } from "./billing.js";
import * as calls from "./calls.js";
import type { Abortable, Call, CheckRequest, Request, ReserveRequest, Units } from "./calls.js";
import { DeniedError } from "./errors.js";
import { Region } from "./nodes.js";
import { Reservation } from "./reservation.js";
import { Sender, unlessAborted } from "./send.js";
import { decideInstead, settingsOf, type Options } from "./settings.js";

/** Talks to one region. Make one for a process, and share it. */
export class Client implements AsyncDisposable {
  readonly #region: Region;
  readonly #sender: Sender;
  readonly #batcher: Batcher;
  /** What `close` lets finish, since the counts would be wrong without it. */
  readonly #errands = new Set<Promise<unknown>>();

  /** It connects at the first call, so it throws only for a mistake in the options. */
  constructor(options: Options) {
    this.#region = new Region(settingsOf(options));
    this.#sender = new Sender(this.#region);
    this.#batcher = new Batcher(this.#sender, this.#region.settings.timeoutMs);
  }

  /** Takes a request's cost from every limit that it meets, or from none. */
  async check(request: CheckRequest = {}): Promise<Decision> {
    const { signal, waitMs = 0, ...rest } = calls.plain("the request", request);
    signal?.throwIfAborted();
    const call = calls.check(rest, waitMs);
    try {
      // A check that waits would hold up the rest of its batch.
      if (waitMs) return await this.#sender.send(call, signal);
      return await unlessAborted(this.#batcher.check(call, signal), signal);
    } catch (error) {
      return this.decideInstead(error);
    }
  }

  /** Decides up to 1,000 checks, each on its own. If one is invalid, none is decided. */
  async checkBatch(requests: readonly Request[], { signal }: Abortable = {}): Promise<Decision[]> {
    try {
      return await this.#sender.send(calls.checkBatch(requests), signal);
    } catch (error) {
      const decision = this.decideInstead(error);
      return requests.map(() => ({ ...decision }));
    }
  }

  /** Tells what is left of each limit that a request meets, and takes nothing. */
  async limits(request: Request & Abortable = {}): Promise<Standing> {
    const { signal, ...rest } = calls.plain("the request", request);
    return this.#sender.send(calls.limits(rest), signal);
  }

  /**
   * Records usage after the fact, and never denies. A negative amount is a refund.
   *
   * With an `id` it goes to another node if one fails. Without, it is sent once, and must not be
   * repeated after an error that has `maybeCounted`.
   */
  async charge(request: calls.ChargeRequest): Promise<Decision> {
    const call = calls.charge(calls.plain("the request", request));
    return this.#errand(this.#sender.send(call));
  }

  /** Holds units and slots until they are settled, or for `ttlMs`. `hold` also looks after them. */
  async reserve(request: ReserveRequest = {}): Promise<Decision> {
    const { signal, waitMs = 0, ttlMs, ...rest } = calls.plain("the request", request);
    signal?.throwIfAborted();
    const call = calls.reserve(rest, waitMs, ttlMs ?? calls.DEFAULT_TTL_MS);
    // A waiter that hangs up takes nothing. Any other reserve may be granted by then, so it goes on.
    const asking = this.#sender.send(call, waitMs ? signal : undefined);
    try {
      return await unlessAborted(asking, signal);
    } catch (error) {
      if (signal?.aborted) void this.#errand(this.#giveBack(asking, rest.units));
      return this.decideInstead(error);
    }
  }

  /**
   * Reserves, and keeps the reservation extended while `work` runs. However that ends, what it has
   * not settled is charged as held. Throws DeniedError in place of running it.
   */
  hold<T>(request: ReserveRequest, work: (call: Reservation) => T | Promise<T>): Promise<T>;
  /** The same, for `await using`. Without that, you must `end` the reservation in a `finally`. */
  hold(request: ReserveRequest): Promise<Reservation>;
  async hold(request: ReserveRequest, work?: (call: Reservation) => unknown): Promise<unknown> {
    const decision = await this.reserve(request);
    if (!decision.allowed) throw new DeniedError(decision);
    const call = new Reservation(
      decision,
      this,
      request.ttlMs || calls.DEFAULT_TTL_MS,
      request.signal,
    );
    if (!work) return call;
    try {
      return await work(call);
    } finally {
      await call.end();
    }
  }

  /** Ends a reservation with what was really used. A unit left out is charged as it was held. */
  async settle(reservation: string, units?: Units): Promise<Amendment> {
    return this.#errand(this.#sender.send(calls.settle(reservation, units)));
  }

  /** Makes a reservation run out `ttlMs` from now. */
  async extend(reservation: string, ttlMs = calls.DEFAULT_TTL_MS): Promise<Amendment> {
    return this.#sender.send(calls.extend(reservation, ttlMs));
  }

  /** Sets aside repetitions of each check, for the caller to admit by itself. */
  async takeBlocks(wanted: readonly calls.WantedBlock[]): Promise<Block[]> {
    return this.#sender.send(calls.takeBlocks(wanted));
  }

  /** Says how many checks each block admitted. After a second, a block is charged in full. */
  async returnBlocks(spent: readonly calls.SpentBlock[]): Promise<void> {
    return this.#errand(this.#sender.send(calls.returnBlocks(spent)));
  }

  /** Names the headers that the policy reads, in lower case, as a node last told. */
  async identifyHeaders(): Promise<readonly string[]> {
    return this.#region.identifyHeaders ?? this.#sender.send(calls.HEARTBEAT);
  }

  /** Describes one subject's bucket. */
  async bucket(subject: Subject): Promise<Bucket> {
    return this.#sender.send(billing.admin("bucket/get", subject));
  }

  /** Forgets a subject's use and debt. It is sent once, since a repeat would forget more. */
  async reset(subject: Subject): Promise<Bucket> {
    return this.#sender.send({ ...billing.admin<Bucket>("bucket/reset", subject), once: true });
  }

  /** Gives a subject credit, once for each id. */
  async grant(request: billing.GrantRequest): Promise<Grant> {
    return this.#sender.send(billing.admin("bucket/grant", request));
  }

  /** Takes back what is left of a grant. */
  async revokeGrant(request: billing.RevokeRequest): Promise<Revocation> {
    return this.#sender.send(billing.admin("bucket/revoke", request));
  }

  /** Gives a subject its own numbers, or blocks it. */
  async setOverride(request: billing.OverrideRequest): Promise<Override> {
    return this.#sender.send(billing.admin("override/set", request));
  }

  /** Lifts a subject's block, or else deletes its numbers, and returns what it still has. */
  async deleteOverride(request: billing.DeleteOverrideRequest): Promise<Override | null> {
    const call = billing.admin<{ remaining: Override | null }>("override/delete", request);
    // A repeat would delete the numbers beneath a block, or say that there had been nothing.
    const { remaining } = await this.#sender.send({ ...call, once: true });
    return remaining;
  }

  /** Iterates over the overrides of one limit, or of all. */
  async *overrides(request: { limit?: string } = {}): AsyncGenerator<Override, void> {
    yield* this.#entries(billing.overrides(request));
  }

  /** Iterates over a limit's usage. Throws IncompleteError if some is missing, unless `partial`. */
  async *usage(request: billing.UsageRequest): AsyncGenerator<UsageRow, void> {
    yield* this.#entries(billing.usage(request));
  }

  /** Lets settles and charges finish, and ends the other calls. A process can exit without it. */
  async close(): Promise<void> {
    // A settle that was called just now has yet to reach the errands.
    await new Promise(setImmediate);
    await Promise.allSettled(this.#errands);
    this.#region.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  decideInstead(error: unknown): Decision {
    return decideInstead(this.#region.settings, error);
  }

  /** @internal */
  log(message: string): void {
    this.#region.settings.log(message);
  }

  async #errand<T>(errand: Promise<T>): Promise<T> {
    this.#errands.add(errand);
    try {
      return await errand;
    } finally {
      this.#errands.delete(errand);
    }
  }

  async #giveBack(asking: Promise<Decision>, units: Units = {}): Promise<void> {
    const granted = await asking.catch(() => undefined);
    if (!granted?.reservation) return;
    const none = Object.fromEntries(Object.keys(units).map((unit) => [unit, 0]));
    await this.settle(granted.reservation, none).catch((error: unknown) => {
      this.log(`an aborted reservation was not given back: ${String(error)}`);
    });
  }

  async *#entries<T>(first: Call<Page<T>>): AsyncGenerator<T, void> {
    let call: Call<Page<T>> | undefined = first;
    while (call) {
      const page: Page<T> = await this.#sender.send(call);
      yield* page.entries;
      call = page.next;
    }
  }
}
