import type { IncomingMessage, ServerResponse } from "node:http";
import type { Context, MiddlewareHandler } from "hono";
import { VarcoError } from "./errors.js";
import { denial, failure, Guard, pathOf, peerOf, textOf, UNKNOWN_PEER } from "./guard.js";
import type { Arrival, GuardOptions, Refusal } from "./guard.js";
import type { Admission, Client, Decision } from "./index.js";

type Handler<T> = (what: T, c: Context) => Response | Promise<Response>;

export interface Options extends GuardOptions<Context> {
  /** Gives your own refusal, to which the rate limit headers are added. */
  denied?: Handler<Decision>;
  /** The same, for a request that could not be checked. */
  failed?: Handler<VarcoError>;
}

/** What @hono/node-server gives. A request from `app.request` has neither. */
interface Bindings {
  incoming?: IncomingMessage;
  outgoing?: ServerResponse;
}

/** Checks each request by the policy's `identify`. A handler finds the decision in `c.var.varco`. */
export function middleware(
  limiter: Client,
  options: Options = {},
): MiddlewareHandler<{ Variables: { varco?: Admission } }> {
  const {
    denied = (decision) => refuse(denial(decision)),
    failed = (error) => refuse(failure(error)),
    ...rest
  } = options;
  const guard = new Guard(limiter, rest);

  return async (c, next) => {
    const arrival = arrivalOf(c);
    const verdict = await guard.judge(c, arrival);
    if (!verdict) return next();
    if (verdict instanceof VarcoError) return failed(verdict, c);
    try {
      c.set("varco", verdict);
      if (verdict.decision.allowed) await next();
      else c.res = await denied(verdict.decision, c);
    } finally {
      if (!arrival.response) await verdict.reservation?.end();
    }
    // A header that the application sets itself wins.
    const missing = verdict.decision.headers.filter(({ name }) => !c.res.headers.has(name));
    for (const { name, value } of missing) c.header(name, value);
  };
}

function arrivalOf(c: Context): Arrival {
  const { incoming, outgoing } = (c.env ?? {}) as Bindings;
  return {
    peer: incoming ? peerOf(incoming.socket) : UNKNOWN_PEER,
    method: c.req.method,
    path: pathOf(c.req.url),
    host: textOf(c.req.header("host") ?? new URL(c.req.url).host),
    response: outgoing,
    headers: (names) =>
      names.flatMap((name) => {
        const value = c.req.header(name);
        return value === undefined ? [] : { name, value: textOf(value) };
      }),
  };
}

function refuse({ status, headers, body }: Refusal): Response {
  return new Response(body, { status, headers });
}
