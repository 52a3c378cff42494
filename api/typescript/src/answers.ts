// What the nodes answer, and how it is read from their JSON.

export interface Header {
  name: string;
  value: string;
}

/** One limit's part in a decision. */
export interface Limit {
  name: string;
  /** False also for a shadow limit that would have denied. */
  allowed: boolean;
  capacity: number;
  remaining: number;
  /** The time until it is full. */
  resetMs: number;
  /** Only from `limits`: the time until `remaining` next rises. */
  nextMs: number;
  variant: string;
  unit: string;
  /** If it is set, the figures are billionths of it. */
  currency: string;
  /** With a currency: what this call costs. */
  amount: number;
  shadow: boolean;
  /** It must not be shown to the end user. */
  hidden: boolean;
  unlimited: boolean;
}

/** The answer to a check. */
export interface Decision {
  allowed: boolean;
  /** The HTTP status for the end user. */
  status: number;
  reason: "" | "exhausted" | "too_large" | "banned" | "partitioned";
  subreason: string;
  /** On a denial: the text for the person who was refused. */
  detail: string;
  /** The earliest that the same check would pass; 0 if it did, or never will. */
  retryAfterMs: number;
  /** How long an allowed request should wait, under a leaky bucket. */
  delayMs: number;
  waitedMs: number;
  limits: Limit[];
  /** Units that no limit counts. They were ignored, so check their spelling. */
  unknownUnits: string[];
  /** For a check with `incoming`: the headers to give the end user. */
  headers: Header[];
  /** After a reserve: what `settle` and `extend` take, in any process. */
  reservation: string;
  /** Some bucket's owner was out of reach. */
  degraded: boolean;
  /** No node decided this: `whenUnanswered` did. */
  unanswered: boolean;
  /** A node failed after it was sent this call, and may have counted it too. */
  resent: boolean;
}

/** What is left for a request. */
export interface Standing {
  /** Whether it would pass now. */
  allowed: boolean;
  degraded: boolean;
  limits: Limit[];
}

/** What became of a settle or an extension. */
export interface Amendment {
  /** False if the reservation had been settled, or had run out. */
  changed: boolean;
  /** The owner is out of reach, and the change is queued for it. */
  degraded: boolean;
  /** The reservation had run out, and all that it held was charged. */
  expired: boolean;
}

/** Leave to admit some repetitions of one check, until 500 ms after it was asked for. */
export interface Block {
  /** Zero when there is none to be had. That is no denial: go on with `check`. */
  checks: number;
  token: string;
  error: string;
}

export interface LimitJson extends Pick<Limit, "name" | "allowed" | "remaining"> {
  limit: number;
  reset_ms: number;
  next_ms?: number;
  variant?: string;
  unit?: string;
  currency?: string;
  amount?: number;
  shadow?: boolean;
  hidden?: boolean;
  unlimited?: boolean;
}

export interface DecisionJson extends Pick<Decision, "allowed" | "status" | "degraded"> {
  reason?: Decision["reason"];
  subreason?: string;
  detail?: string;
  retry_after_ms?: number;
  delay_ms?: number;
  waited_ms?: number;
  limits: LimitJson[];
  unknown_units?: string[];
  headers?: Header[];
  reservation?: string;
}

export function readLimit(json: LimitJson): Limit {
  return {
    name: json.name,
    allowed: json.allowed,
    capacity: json.limit,
    remaining: json.remaining,
    resetMs: json.reset_ms,
    nextMs: json.next_ms ?? 0,
    variant: json.variant ?? "",
    unit: json.unit ?? "",
    currency: json.currency ?? "",
    amount: json.amount ?? 0,
    shadow: json.shadow ?? false,
    hidden: json.hidden ?? false,
    unlimited: json.unlimited ?? false,
  };
}

export function readDecision(json: DecisionJson, resent: boolean): Decision {
  return {
    allowed: json.allowed,
    status: json.status,
    reason: json.reason ?? "",
    subreason: json.subreason ?? "",
    detail: json.detail ?? "",
    retryAfterMs: json.retry_after_ms ?? 0,
    delayMs: json.delay_ms ?? 0,
    waitedMs: json.waited_ms ?? 0,
    limits: json.limits.map(readLimit),
    unknownUnits: json.unknown_units ?? [],
    headers: json.headers ?? [],
    reservation: json.reservation ?? "",
    degraded: json.degraded,
    unanswered: false,
    resent,
  };
}
