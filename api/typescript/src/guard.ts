// What the middleware for Express, Fastify and Hono share.

import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Decision, Header } from "./answers.js";
import type { Incoming, Request } from "./calls.js";
import { Client } from "./client.js";
import { InvalidError, VarcoError } from "./errors.js";
import { Reservation } from "./reservation.js";
import { refuseUnknown, requireMs, UNCHECKED } from "./settings.js";

// It is forward-auth's too.
const DEFAULT_MAX_DELAY_MS = 2000;
const PROBLEM_TYPES = "https://iana.org/assignments/http-problem-types#";
const PROBLEM_JSON = "application/problem+json";
/** With no ip at all, a request would meet no limit that counts by ip. */
export const UNKNOWN_PEER = "0.0.0.0";

/** What a handler finds on its request. */
export interface Admission {
  decision: Decision;
  /** With `holdMs`: settle it with what the request really used. */
  reservation?: Reservation;
}

export interface GuardOptions<R> {
  /** Gives a request's own attributes, cost and units, or false to leave it unchecked. */
  describe?: (request: R) => Request | false | Promise<Request | false>;
  /** Reserves with this TTL, in place of a check, until the answer has been sent. */
  holdMs?: number;
  /** The longest that a request waits for a leaky bucket: 2,000. */
  maxDelayMs?: number;
}

/** An RFC 9457 problem for the end user. */
export interface Refusal {
  status: number;
  headers: Record<string, string>;
  body: string;
}

/** A request whose headers are read once the policy has named them. */
export interface Arrival extends Omit<Incoming, "headers"> {
  headers(names: readonly string[]): Header[];
  /** Node's own, by which the end of a hold is known. */
  response: ServerResponse | undefined;
}

export class Guard<R> {
  readonly #limiter: Client;
  readonly #describe: GuardOptions<R>["describe"];
  readonly #holdMs: number;
  readonly #maxDelayMs: number;

  constructor(limiter: Client, options: GuardOptions<R>) {
    const { describe, holdMs = 0, maxDelayMs = DEFAULT_MAX_DELAY_MS, ...unknown } = options;
    if (!(limiter instanceof Client)) throw new TypeError("the middleware needs a Client");
    refuseUnknown(unknown);
    requireMs("holdMs", holdMs, 0);
    requireMs("maxDelayMs", maxDelayMs, 0);
    this.#limiter = limiter;
    this.#describe = describe;
    this.#holdMs = holdMs;
    this.#maxDelayMs = maxDelayMs;
  }

  /** Returns nothing for a request that is left unchecked, and the error if it cannot be checked. */
  async judge(request: R, arrival: Arrival): Promise<Admission | VarcoError | undefined> {
    const own = this.#describe ? await this.#describe(request) : {};
    if (own === false) return undefined;
    let decision: Decision;
    try {
      decision = await this.#decide(own, arrival);
    } catch (error) {
      if (!(error instanceof VarcoError)) throw error;
      // An outage is logged once, by its heartbeats. This has no other trace.
      if (error instanceof InvalidError) {
        this.#limiter.log(`a request could not be checked: ${JSON.stringify(error.message)}`);
      }
      return error;
    }
    const admission: Admission = { decision };
    if (decision.allowed && this.#holdMs) {
      admission.reservation = new Reservation(decision, this.#limiter, this.#holdMs);
      if (arrival.response) endWith(arrival.response, admission.reservation);
    }
    if (decision.delayMs) await sleep(Math.min(decision.delayMs, this.#maxDelayMs));
    return admission;
  }

  async #decide(own: Request, arrival: Arrival): Promise<Decision> {
    let names: readonly string[];
    try {
      names = await this.#limiter.identifyHeaders();
    } catch (error) {
      return this.#limiter.decideInstead(error);
    }
    // A cookie that the policy does not read stays in the process.
    const { peer, method, path, host } = arrival;
    const incoming = { peer, method, path, host, headers: arrival.headers(names) };
    if (!this.#holdMs) return this.#limiter.check({ incoming, ...own });
    return this.#limiter.reserve({ incoming, ...own, ttlMs: this.#holdMs });
  }
}

function endWith(response: ServerResponse, reservation: Reservation): void {
  // A response that is queued behind another hears nothing when their connection closes.
  const { socket } = response.req;
  const end = () => {
    response.off("close", end);
    socket.off("close", end);
    // The handler may be about to settle: in this turn if it has answered, or else as it unwinds.
    if (response.writableEnded) setImmediate(() => void reservation.end());
    else reservation.endSoon();
  };
  response.on("close", end);
  socket.on("close", end);
  if (response.closed || socket.destroyed) end();
}

/** Reads a request of Node's own server. `target` is its URL before any router cut it. */
export function arrivalOf(
  request: IncomingMessage,
  response: ServerResponse,
  target: string,
): Arrival {
  return {
    peer: peerOf(request.socket),
    method: request.method ?? "",
    path: pathOf(target),
    host: textOf(String(request.headers[":authority"] ?? request.headers.host ?? "")),
    response,
    headers(names) {
      const lines = request.rawHeaders;
      const found: Header[] = [];
      for (let i = 0; i < lines.length; i += 2) {
        const name = lines[i]!.toLowerCase();
        if (names.includes(name)) found.push({ name, value: textOf(lines[i + 1]!) });
      }
      return found;
    },
  };
}

/**
 * A peer on a Unix socket is this machine. One that has hung up has no address either, and must not
 * pass for this machine, whose X-Forwarded-For the policy may trust.
 */
export function peerOf(socket: Socket): string {
  const { remoteAddress } = socket;
  if (remoteAddress) return remoteAddress;
  return socket.destroyed || socket.localAddress ? UNKNOWN_PEER : "127.0.0.1";
}

/** Routers also find the path in a whole URL, and before a fragment. */
export function pathOf(target: string): string {
  const isPath = target.startsWith("/");
  if (isPath && !target.includes("#")) return textOf(target.split("?", 1)[0]!);
  const path = isPath ? target : target.replace(/^[^/\\]*[/\\]{2}[^/\\?#]*/, "");
  return textOf(path.split(/[?#]/, 1)[0]!.replaceAll("\\", "/")) || "/";
}

/** Node reads each byte as a character. What is not UTF-8 is replaced, and must still be counted. */
export function textOf(bytes: string): string {
  return /[\x80-\xff]/.test(bytes) ? Buffer.from(bytes, "latin1").toString() : bytes;
}

/** Gives the problem that forward-auth does, which names no hidden limit. */
export function denial(decision: Decision): Refusal {
  const [kind, title] =
    decision.reason === "partitioned"
      ? ["temporary-reduced-capacity", "Temporary Reduced Capacity"]
      : ["quota-exceeded", "Quota Exceeded"];
  const violated = decision.limits.filter((one) => !(one.allowed || one.hidden || one.shadow));
  return refusal({
    type: PROBLEM_TYPES + kind,
    title,
    status: decision.status,
    detail: decision.detail,
    reason: decision.reason,
    subreason: decision.subreason || undefined,
    retry_after_ms: decision.retryAfterMs,
    "violated-policies": violated.map((one) => one.name),
  });
}

/** Keeps the error from the end user, since it may name a node or a hidden limit. */
export function failure(error: VarcoError): Refusal {
  const type = "about:blank";
  if (error instanceof InvalidError) {
    const detail = "The request cannot be checked against the rate limit.";
    return refusal({ type, title: "Bad Request", status: 400, detail });
  }
  const problem = { type, title: "Service Unavailable", status: 503, detail: UNCHECKED };
  return refusal(problem, { "Retry-After": "1" });
}

function refusal<P extends { status: number }>(problem: P, headers = {}): Refusal {
  const body = JSON.stringify(problem);
  return { status: problem.status, headers: { "Content-Type": PROBLEM_JSON, ...headers }, body };
}
