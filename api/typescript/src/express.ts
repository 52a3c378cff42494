import type { NextFunction, Request, RequestHandler, Response } from "express";
import { arrivalOf, denial, failure, Guard, type GuardOptions, type Refusal } from "./guard.js";
import { VarcoError } from "./errors.js";
import type { Admission, Client, Decision } from "./index.js";

declare global {
  // eslint-disable-next-line @typescript-eslint/no-namespace -- It is how Express is extended.
  namespace Express {
    interface Request {
      varco?: Admission;
    }
  }
}

type Handler<T> = (what: T, request: Request, response: Response, next: NextFunction) => unknown;

export interface Options extends GuardOptions<Request> {
  /** Sends your own refusal. The rate limit headers are already set. */
  denied?: Handler<Decision>;
  /** The same, for a request that could not be checked. */
  failed?: Handler<VarcoError>;
}

/** Checks each request by the policy's `identify`. A handler finds the decision in `req.varco`. */
export function middleware(limiter: Client, options: Options = {}): RequestHandler {
  const {
    denied = (decision, _, response) => refuse(response, denial(decision)),
    failed = (error, _, response) => refuse(response, failure(error)),
    ...rest
  } = options;
  const guard = new Guard(limiter, rest);

  async function handle(request: Request, response: Response, next: NextFunction) {
    const verdict = await guard.judge(request, arrivalOf(request, response, request.originalUrl));
    if (!verdict) return next();
    if (verdict instanceof VarcoError) return failed(verdict, request, response, next);
    for (const { name, value } of verdict.decision.headers) response.setHeader(name, value);
    if (!verdict.decision.allowed) return denied(verdict.decision, request, response, next);
    request.varco = verdict;
    return next();
  }
  // Express 4 does not look at a handler's promise.
  return (request, response, next) => void handle(request, response, next).catch(next);
}

function refuse(response: Response, { status, headers, body }: Refusal): void {
  response.status(status).set(headers).end(body);
}
