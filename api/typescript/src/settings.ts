// A client's options, checked.

import { createSecureContext, type ConnectionOptions } from "node:tls";
import { readDecision, type Decision } from "./answers.js";
import { ForbiddenError, UnansweredError } from "./errors.js";

export interface Options {
  /** The HTTP ports of some nodes of one region, as HOST[:PORT], in a list or between commas. */
  addrs: string | readonly string[];
  /** The API token, or a named one. */
  token?: string | undefined;
  /** True to trust Node's authorities, or your own `ca`, and `cert` and `key` for a client's. */
  tls?: boolean | ConnectionOptions | undefined;
  /** What becomes of a check or a reserve that no node answers: "fail" by default. */
  whenUnanswered?: "fail" | "allow" | "deny" | undefined;
  /** How long a call may take on all the nodes that it tries, beyond its `waitMs`: 3,000. */
  timeoutMs?: number | undefined;
  /** How long a node may leave a heartbeat unanswered before its calls go to another: 1,000. */
  silenceMs?: number | undefined;
  /** Hears of a node that goes down or comes back, and of failures that no caller would see. */
  log?: ((message: string) => void) | undefined;
}

export interface Endpoint {
  host: string;
  port: number;
  tls: ConnectionOptions | undefined;
  token: string;
}

export interface Settings {
  endpoints: Endpoint[];
  whenUnanswered: "fail" | "allow" | "deny";
  timeoutMs: number;
  silenceMs: number;
  log: (message: string) => void;
}

export const UNCHECKED = "The rate limit cannot be checked right now. Try again shortly.";
export const DAY_MS = 86_400_000;

const DEFAULT_PORT = 8429;
const LEAST_SILENCE_MS = 20;
const ADDRESS = /^(?:(https?):\/\/)?(?:([\w.-]+)|\[([0-9a-f:.]+)\])(?::(\d{1,5}))?\/?$/;

export function settingsOf(options: Options): Settings {
  if (typeof options !== "object" || Array.isArray(options)) {
    throw new TypeError('a client takes options, such as { addrs: ["varco-a", "varco-b"] }');
  }
  const {
    addrs,
    token = "",
    tls = false,
    whenUnanswered = "fail",
    timeoutMs = 3000,
    silenceMs = 1000,
    log = (message: string) => console.warn(`varco: ${message}`),
    ...unknown
  } = options;
  refuseUnknown(unknown);
  if (!["fail", "allow", "deny"].includes(whenUnanswered)) {
    throw new TypeError('whenUnanswered must be "fail", "allow" or "deny"');
  }
  requireMs("timeoutMs", timeoutMs, 1);
  requireMs("silenceMs", silenceMs, LEAST_SILENCE_MS);
  // A token that was read from a file ends in a line break.
  const endpoints = endpointsOf(addrs, String(token).trim(), tls);
  return { endpoints, whenUnanswered, timeoutMs, silenceMs, log };
}

/** In plain JavaScript, nothing else would catch a misspelt option. */
export function refuseUnknown(options: object): void {
  const [name] = Object.keys(options);
  if (name !== undefined) throw new TypeError(`there is no option "${name}"`);
}

export function requireMs(name: string, value: number, least: number): void {
  if (!Number.isInteger(value) || value < least || value > DAY_MS) {
    throw new TypeError(`${name} must be whole milliseconds, from ${least} to a day`);
  }
}

function endpointsOf(
  addrs: Options["addrs"] | undefined,
  token: string,
  tls: boolean | ConnectionOptions,
): Endpoint[] {
  const listed = typeof addrs === "string" ? (addrs.match(/[^\s,]+/g) ?? []) : (addrs ?? []);
  if (listed.length === 0) throw new TypeError("addrs needs the address of a node");
  if (!/^[!-~]*$/.test(token)) throw new TypeError("token must be one word of ASCII");
  if (typeof tls !== "boolean" && typeof tls !== "object") {
    throw new TypeError("tls must be true, or options such as { ca }");
  }
  // A key that cannot be read is a mistake in the options, and must not look like an outage.
  const own = typeof tls === "object" ? { secureContext: createSecureContext(tls), ...tls } : {};

  const endpoints = new Map<string, Endpoint>();
  for (const addr of listed) {
    // The next error would put it in a log.
    if (/@/.test(addr)) throw new TypeError("addrs: an address cannot hold a token: set token");
    const [, scheme, name, ipv6, digits] = ADDRESS.exec(String(addr).trim().toLowerCase()) ?? [];
    const host = name ?? ipv6;
    const port = Number(digits ?? DEFAULT_PORT);
    if (!addr || !host || port < 1 || port > 65535) {
      throw new TypeError(`addrs: "${addr}" is not one HOST[:PORT], such as 127.0.0.1:8429`);
    }
    if (tls && scheme === "http") {
      throw new TypeError(`addrs: "${addr}" is plain HTTP, but tls is set`);
    }
    const isSecure = tls || scheme === "https";
    endpoints.set(`${host}:${port}`, { host, port, token, tls: isSecure ? own : undefined });
  }
  return [...endpoints.values()];
}

/** Returns what becomes of a check that failed, or throws its error. */
export function decideInstead({ whenUnanswered }: Settings, error: unknown): Decision {
  const isOutage = error instanceof UnansweredError || error instanceof ForbiddenError;
  if (whenUnanswered === "fail" || !isOutage) throw error;
  const resent = error instanceof UnansweredError && error.maybeCounted;
  const allowed = readDecision({ allowed: true, status: 200, degraded: true, limits: [] }, resent);
  allowed.unanswered = true;
  if (whenUnanswered === "allow") return allowed;
  return {
    ...allowed,
    allowed: false,
    status: 429,
    reason: "partitioned",
    detail: UNCHECKED,
    retryAfterMs: 1000,
    headers: [{ name: "Retry-After", value: "1" }],
  };
}
