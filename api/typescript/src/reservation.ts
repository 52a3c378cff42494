// Reservations that extend themselves while their work runs, and settle however it ends.

import type { Amendment, Decision } from "./answers.js";
import type { Units } from "./calls.js";
import { ClosedError, InvalidError } from "./errors.js";

// Two extensions in a row may then fail before the reservation runs out.
const EXTENSIONS_IN_TTL = 3;
// After an abort, the work has this long to unwind and settle with what it really used.
const GRACE_MS = 1000;

/** What a reservation needs of its client. */
export interface Keeper {
  settle(reservation: string, units?: Units): Promise<Amendment>;
  extend(reservation: string, ttlMs: number): Promise<Amendment>;
  log(message: string): void;
}

/** What `Client.hold` gives. It extends itself until it is settled or ended. */
export class Reservation implements AsyncDisposable {
  readonly #keeper: Keeper;
  readonly #ttlMs: number;
  readonly #signal: AbortSignal | undefined;
  #isOpen: boolean;
  #isEnding = false;
  /** What a settle that got no answer said, for `end` to say again. */
  #used: Units | undefined;
  #lastSettle: Promise<unknown> = Promise.resolve();
  #extension: NodeJS.Timeout | undefined;

  /** @internal */
  constructor(decision: Decision, keeper: Keeper, ttlMs: number, signal?: AbortSignal) {
    this.decision = decision;
    this.#keeper = keeper;
    this.#ttlMs = ttlMs;
    this.#signal = signal;
    // One that `whenUnanswered` allowed holds nothing.
    this.#isOpen = decision.reservation !== "";
    if (!this.#isOpen) return;
    this.#extendLater();
    if (signal?.aborted) this.endSoon();
    else signal?.addEventListener("abort", this.endSoon);
  }

  readonly decision: Decision;

  /** Charges what was really used. A unit left out is charged as it was held. */
  settle(units?: Units): Promise<Amendment> {
    // One at a time, so that `end` cannot overtake a settle that nobody awaited.
    const settling = this.#lastSettle.then(() => this.#settle(units));
    this.#lastSettle = settling.catch(() => undefined);
    return settling;
  }

  /** Settles it as held, unless it has been settled. A failure is only logged. */
  async end(): Promise<void> {
    this.#stopExtending();
    try {
      await this.settle();
    } catch (error) {
      this.#keeper.log(`a reservation was not settled, and is charged as held: ${String(error)}`);
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.end();
  }

  /** @internal */
  readonly endSoon = (): void => {
    if (this.#isOpen) setTimeout(() => void this.end(), GRACE_MS);
  };

  async #settle(units: Units | undefined): Promise<Amendment> {
    if (!this.#isOpen) return { changed: false, degraded: false, expired: false };
    this.#used = units ?? this.#used;
    try {
      const amendment = await this.#keeper.settle(this.decision.reservation, this.#used);
      this.#isOpen = false;
      this.#stopExtending();
      return amendment;
    } catch (error) {
      if (error instanceof InvalidError) this.#used = undefined;
      throw error;
    }
  }

  #stopExtending(): void {
    this.#isEnding = true;
    clearTimeout(this.#extension);
    this.#signal?.removeEventListener("abort", this.endSoon);
  }

  #extendLater(): void {
    if (this.#isEnding) return;
    const extend = () => void this.#extend();
    this.#extension = setTimeout(extend, this.#ttlMs / EXTENSIONS_IN_TTL).unref();
  }

  async #extend(): Promise<void> {
    try {
      const amendment = await this.#keeper.extend(this.decision.reservation, this.#ttlMs);
      if (amendment.expired && !this.#isEnding) {
        this.#keeper.log("a reservation ran out, and all that it held was charged");
      }
      if (amendment.changed || amendment.degraded) this.#extendLater();
    } catch (error) {
      this.#keeper.log(`a reservation could not be extended: ${String(error)}`);
      if (!(error instanceof ClosedError)) this.#extendLater();
    }
  }
}
