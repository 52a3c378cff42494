// The calls of the Limiter service, as values. The nodes validate each request, so that there is
// one set of rules. That covers a field that this package does not know, which is passed on.

import { readDecision, readLimit } from "./answers.js";
import type { Amendment, Block, Decision, DecisionJson, Header, Standing } from "./answers.js";
import { InvalidError } from "./errors.js";
import { DAY_MS } from "./settings.js";

/** One that is undefined is left out, so the request meets no limit that counts by it. */
export type Attributes = Readonly<Record<string, string | number | boolean | undefined>>;
export type Units = Readonly<Record<string, number>>;

/** An end user's request, in which the policy's `identify` finds attributes. */
export interface Incoming {
  peer: string;
  method: string;
  /** As it was sent, with its percent-escapes. */
  path: string;
  host: string;
  /** Only those that `identifyHeaders` names are needed. */
  headers: readonly Header[];
}

export interface Request {
  attributes?: Attributes;
  /** What each limit without a unit is charged: 1 by default. */
  cost?: number;
  units?: Units;
  /** The rate of each limit that has `caller_rate`, such as "10/s burst 50". */
  rates?: Readonly<Record<string, string>>;
  incoming?: Incoming;
}

export interface Abortable {
  /** Rejects the call with the signal's reason. One that was already sent may still count. */
  signal?: AbortSignal | undefined;
}

export interface CheckRequest extends Request, Abortable {
  /** The node holds the request for up to this long, until it can pass. */
  waitMs?: number;
}

export interface ReserveRequest extends CheckRequest {
  /** How long the reservation lasts unless it is extended: 60,000 by default. */
  ttlMs?: number;
}

export interface ChargeRequest extends Request {
  /** Makes the charge count once for five minutes, however often it is sent. */
  id?: string;
}

/** The kinds of call, in the order in which an overloaded node sheds them. */
export enum Rank {
  Batch,
  Single,
  Settlement,
  NeverShed,
}

export interface Call<T> {
  path: string;
  /** Empty for a GET. */
  body: string;
  /** Each call names the type of the JSON that it expects. */
  read: (answer: never, resent: boolean) => T;
  rank: Rank;
  /** It must not go to another node after one that could have acted on it. */
  once?: boolean;
  waitMs?: number;
}

export const DEFAULT_TTL_MS = 60_000;
const MAX_REQUEST_BYTES = 1 << 20;

export function encode(fields: object): string {
  let body: string;
  try {
    body = JSON.stringify(fields);
  } catch (error) {
    throw new InvalidError(`the request cannot be sent: ${String(error)}`);
  }
  if (Buffer.byteLength(body) > MAX_REQUEST_BYTES) {
    throw new InvalidError(`the request may have at most ${MAX_REQUEST_BYTES} bytes`);
  }
  return body;
}

/** JSON has `{}` for a Map or a forgotten `await`, and a node would find nothing to limit in that. */
export function plain<T>(name: string, value: T): T {
  if (value instanceof Map || value instanceof Promise) {
    throw new InvalidError(`${name}: expected a plain object, not a Map or a promise`);
  }
  return value;
}

function checked<R extends Request>(request: R): R {
  plain("attributes", request.attributes);
  plain("units", request.units);
  plain("rates", request.rates);
  return request;
}

/** JSON has null for NaN, which a node would take for the default. */
function millis(name: string, value: number): number {
  if (typeof value !== "number" || !(value >= 0 && value <= DAY_MS)) {
    throw new InvalidError(`${name}: expected milliseconds, up to a day, not ${value}`);
  }
  return Math.ceil(value);
}

function deciding(path: string, fields: object, waitMs: number): Call<Decision> {
  const body = encode(fields);
  return { path, body, read: readDecision, rank: Rank.Single, waitMs: millis("waitMs", waitMs) };
}

export function check(request: Request, waitMs: number): Call<Decision> {
  return deciding("/v1/check", checked(request), waitMs);
}

export function reserve(request: Request, waitMs: number, ttlMs: number): Call<Decision> {
  return deciding("/v1/reserve", { ...checked(request), ttl_ms: millis("ttlMs", ttlMs) }, waitMs);
}

export function batchOf(checks: readonly string[]): Call<Decision[]> {
  return {
    path: "/v1/check/batch",
    body: `{"checks":[${checks.join(",")}]}`,
    read: (answer: { decisions: DecisionJson[] }, resent) =>
      answer.decisions.map((decision) => readDecision(decision, resent)),
    rank: Rank.Batch,
  };
}

export function checkBatch(requests: readonly Request[]): Call<Decision[]> {
  return { ...batchOf([]), body: encode({ checks: requests.map(checked) }) };
}

export function limits(request: Request): Call<Standing> {
  return {
    path: "/v1/limits",
    body: encode(checked(request)),
    read: ({ allowed, degraded, limits }: DecisionJson) => ({
      allowed,
      degraded,
      limits: limits.map(readLimit),
    }),
    rank: Rank.Single,
  };
}

export function charge(request: ChargeRequest): Call<Decision> {
  if (request.id !== undefined && !request.id) {
    // A node would take it for a charge without one, and count every try.
    throw new InvalidError("id: must not be empty");
  }
  return {
    path: "/v1/charge",
    body: encode(checked(request)),
    read: (answer: DecisionJson) => readDecision(answer, false),
    rank: Rank.Settlement,
    once: request.id === undefined,
  };
}

function amending(path: string, fields: object): Call<Amendment> {
  return { path, body: encode(fields), read: (answer: Amendment) => answer, rank: Rank.Settlement };
}

export function settle(reservation: string, units: Units | undefined): Call<Amendment> {
  return amending("/v1/settle", { reservation, units: plain("units", units) });
}

export function extend(reservation: string, ttlMs: number): Call<Amendment> {
  return amending("/v1/extend", { reservation, ttl_ms: millis("ttlMs", ttlMs) });
}

export interface WantedBlock {
  check: Request;
  /** The most repetitions to set aside. */
  checks: number;
}

export interface SpentBlock {
  token: string;
  /** How many checks it admitted. */
  used: number;
}

interface BlockJson {
  checks: number;
  token?: string;
  error?: { detail: string };
}

export function takeBlocks(wanted: readonly WantedBlock[]): Call<Block[]> {
  const blocks = wanted.map((block) => ({ ...block, check: checked(block.check) }));
  return {
    path: "/v1/blocks/take",
    body: encode({ blocks }),
    read: (answer: { blocks: BlockJson[] }) =>
      answer.blocks.map(({ checks, token = "", error }) => ({
        checks,
        token,
        error: error?.detail ?? "",
      })),
    rank: Rank.Batch,
  };
}

export function returnBlocks(spent: readonly SpentBlock[]): Call<void> {
  const blocks = spent.filter(({ token }) => token).map(({ token, used }) => ({ token, used }));
  const body = encode({ blocks });
  return { path: "/v1/blocks/return", body, read: () => undefined, rank: Rank.Settlement };
}

export interface HeartbeatJson {
  identify_headers: string[];
  stale: boolean;
}

export const HEARTBEAT: Call<readonly string[]> = {
  path: "/v1/heartbeat",
  body: "",
  read: (answer: HeartbeatJson) => answer.identify_headers,
  rank: Rank.NeverShed,
};
