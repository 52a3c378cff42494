// The checks of one turn of the event loop travel together. None waits for more to arrive.

import type { Decision } from "./answers.js";
import { batchOf, type Call } from "./calls.js";
import { InvalidError, NeedsUpgradeError, OverloadedError } from "./errors.js";
import type { Sender } from "./send.js";

// A batch is closed at either size. Its checks are answered together, so it is kept well below what
// a node accepts, which also leaves room for characters of three bytes.
const MAX_BATCH_CHECKS = 256;
const MAX_BATCH_CHARACTERS = 256 << 10;
// A batch runs out with its oldest check, which may cost the others this part of their timeout.
const MOST_TIMEOUT_LOST = 0.1;
// A long turn sends its checks in parts of this size, so that the nodes decide one part while this
// process reads the requests of the next.
const EARLY_CHECKS = 32;
// With this many batches in flight, later checks gather.
const MAX_IN_FLIGHT = 16;
const MAX_QUEUED_CHECKS = 16 << 10;
const MAX_QUEUED_CHARACTERS = 32 << 20;

interface Waiter {
  call: Call<Decision>;
  signal: AbortSignal | undefined;
  began: number;
  resolve: (decision: Decision) => void;
  reject: (error: unknown) => void;
}

export class Batcher {
  readonly #queue: Waiter[] = [];
  #characters = 0;
  #inFlight = 0;
  #isDue = false;

  constructor(
    private readonly sender: Sender,
    private readonly timeoutMs: number,
  ) {}

  check(call: Call<Decision>, signal: AbortSignal | undefined): Promise<Decision> {
    const characters = this.#characters + call.body.length;
    if (this.#queue.length >= MAX_QUEUED_CHECKS || characters > MAX_QUEUED_CHARACTERS) {
      return Promise.reject(new OverloadedError("too many checks are waiting in this process"));
    }
    this.#characters = characters;
    if (!this.#isDue) {
      this.#isDue = true;
      setImmediate(() => {
        this.#isDue = false;
        this.#flush();
      });
    }
    // A loop that makes many checks at once ends first.
    if (this.#queue.length + 1 === EARLY_CHECKS) queueMicrotask(() => this.#flush());
    return new Promise((resolve, reject) => {
      this.#queue.push({ call, signal, began: performance.now(), resolve, reject });
    });
  }

  #flush(): void {
    while (this.#queue.length > 0 && this.#inFlight < MAX_IN_FLIGHT) {
      const batch = this.#take();
      this.#inFlight++;
      void this.#send(batch).then(() => {
        this.#inFlight--;
        if (!this.#isDue) this.#flush();
      });
    }
  }

  /** Removes the next batch, and the checks that nobody waits for any more. */
  #take(): Waiter[] {
    let count = 0;
    let characters = 0;
    const latest = this.#queue[0]!.began + this.timeoutMs * MOST_TIMEOUT_LOST;
    for (const { call, began } of this.#queue) {
      if (began > latest) break;
      const isFull = count === MAX_BATCH_CHECKS;
      if (isFull || (count > 0 && characters + call.body.length > MAX_BATCH_CHARACTERS)) break;
      count++;
      characters += call.body.length;
    }
    this.#characters -= characters;
    return this.#queue.splice(0, count).filter(({ signal }) => !signal?.aborted);
  }

  async #send(batch: Waiter[]): Promise<void> {
    const [first] = batch;
    if (!first) return;
    // An overloaded node sheds a single check later than it does a batch.
    if (batch.length === 1) return this.#sendAlone(first);
    try {
      const call = batchOf(batch.map((waiter) => waiter.call.body));
      const decisions = await this.sender.send(call, undefined, first.began);
      batch.forEach((waiter, i) => waiter.resolve(decisions[i]!));
    } catch (error) {
      // A batch that one check spoilt took nothing. A node names only the first such check, so one
      // round with each by itself is the way to find them all.
      const isSpoilt = error instanceof InvalidError || error instanceof NeedsUpgradeError;
      for (const waiter of batch) {
        if (isSpoilt) void this.#sendAlone(waiter);
        else waiter.reject(error);
      }
    }
  }

  #sendAlone({ call, signal, began, resolve, reject }: Waiter): Promise<void> {
    return this.sender.send(call, signal, began).then(resolve, reject);
  }
}
