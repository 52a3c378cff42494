// Which nodes are up, by their heartbeats.

import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { HEARTBEAT, type HeartbeatJson, type Rank } from "./calls.js";
import { Pool, type Failure } from "./http.js";
import type { Answer } from "./parse.js";
import type { Endpoint, Settings } from "./settings.js";

const BEATS_IN_SILENCE = 4;
// A node that is down is tried again after a pause that doubles between these.
const SHORTEST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 1000;
// Further calls wait for a connection. Those with `waitMs` are not counted: the nodes bound them.
const MAX_CONNECTIONS = 128;
const SILENT = "it is silent";

/** One address. Until it has had a beat or is down, the client is still finding out. */
export class Node {
  readonly name: string;
  readonly calls: Pool;
  readonly waitingCalls: Pool;
  readonly heartbeats: Pool;
  beats = 0;
  /** Why it is down, if it is. */
  down = "";
  /** It is cut off from its region, so its answers are degraded. */
  cutOff = false;
  /** For each rank of call, the end of the pause that it asked for. */
  readonly restsUntil = new Map<Rank, number>();

  constructor(endpoint: Endpoint) {
    this.name = `${endpoint.host}:${endpoint.port}`;
    this.calls = new Pool(endpoint, MAX_CONNECTIONS);
    this.waitingCalls = new Pool(endpoint, Infinity);
    this.heartbeats = new Pool(endpoint, 1);
  }

  abort(cause: string): void {
    for (const pool of [this.calls, this.waitingCalls, this.heartbeats]) pool.abort(cause);
  }
}

/** The nodes, as this client sees them. */
export class Region {
  /** Calls go to the first that is up. Their random order spreads a fleet of clients. */
  readonly nodes: Node[] = [];
  identifyHeaders: readonly string[] | undefined;
  closed = false;
  #watched = false;

  constructor(readonly settings: Settings) {
    for (const endpoint of settings.endpoints) {
      this.nodes.splice(randomInt(this.nodes.length + 1), 0, new Node(endpoint));
    }
  }

  watch(): void {
    if (this.#watched) return;
    this.#watched = true;
    for (const node of this.nodes) void new Watcher(this, node).run();
  }

  close(): void {
    this.closed = true;
    for (const node of this.nodes) node.abort("the client is closed");
  }
}

class Watcher {
  #path = HEARTBEAT.path;
  #pauseMs = SHORTEST_PAUSE_MS;
  #tokenRefused = false;

  constructor(
    private readonly region: Region,
    private readonly node: Node,
  ) {}

  async run(): Promise<void> {
    while (!this.region.closed) {
      const outcome = await this.#beat();
      if (this.region.closed) return;
      const cause = "cause" in outcome ? outcome.cause : this.#hear(outcome);
      const pauseMs = cause ? this.#markDown(cause) : this.#markUp();
      await sleep(pauseMs, undefined, { ref: false });
    }
  }

  /**
   * Silence is counted in ticks, and the event loop reads its sockets between any two. So a
   * program that blocks the loop, or is suspended, does not take that for the node's silence.
   */
  async #beat(): Promise<Answer | Failure> {
    const exchange = this.node.heartbeats.exchange(this.#path, "");
    let ticks = 0;
    const timer = setInterval(() => {
      ticks++;
      if (ticks === BEATS_IN_SILENCE) exchange.abort(SILENT);
    }, this.#intervalMs).unref();
    const outcome = await exchange.outcome;
    clearInterval(timer);
    return outcome;
  }

  get #intervalMs(): number {
    return this.region.settings.silenceMs / BEATS_IN_SILENCE;
  }

  /** Returns why the node is down, if its answer says that it is. */
  #hear({ status, json }: Answer): string | undefined {
    if (status === 403) {
      // A billing service's token may lack the right to check, which a heartbeat needs.
      this.#path = "/readyz";
    } else if (status === 401) {
      // The node is up, and each call gets a refusal of its own.
      if (!this.#tokenRefused) this.#log("refuses the token, or its absence");
    } else if (status !== 200) {
      return `its heartbeat got ${status}`;
    } else if (this.#path === HEARTBEAT.path) {
      if (!json || !("identify_headers" in json)) return "it is not a node of Varco";
      const heartbeat = json as HeartbeatJson;
      this.node.cutOff = heartbeat.stale;
      // Its policy may then be old, and a header that is left out escapes its limit.
      if (!heartbeat.stale || !this.region.identifyHeaders) {
        this.region.identifyHeaders = heartbeat.identify_headers;
      }
    }
    this.#tokenRefused = status === 401;
    return undefined;
  }

  /** Returns the pause before the next beat, as #markDown does. */
  #markUp(): number {
    if (this.node.down) this.#log("is up");
    this.node.down = "";
    this.node.beats++;
    this.#pauseMs = SHORTEST_PAUSE_MS;
    return this.#intervalMs;
  }

  #markDown(cause: string): number {
    if (!this.node.down) this.#log(`is down: ${cause}`);
    this.node.down = cause;
    // A node that is only stopping still answers the calls that it has begun.
    if (cause === SILENT) this.node.abort(cause);
    this.#path = HEARTBEAT.path;
    const pauseMs = this.#pauseMs;
    this.#pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
    return (pauseMs * (1 + Math.random())) / 2;
  }

  #log(news: string): void {
    this.region.settings.log(`node ${this.node.name} ${news}`);
  }
}
