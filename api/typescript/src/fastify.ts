import type { FastifyReply, FastifyRequest } from "fastify";
import { arrivalOf, denial, failure, Guard, type GuardOptions, type Refusal } from "./guard.js";
import { VarcoError } from "./errors.js";
import type { Admission, Client, Decision } from "./index.js";

declare module "fastify" {
  interface FastifyRequest {
    varco?: Admission;
  }
}

type Handler<T> = (what: T, request: FastifyRequest, reply: FastifyReply) => unknown;

export interface Options extends GuardOptions<FastifyRequest> {
  /** Sends your own refusal. The rate limit headers are already set. */
  denied?: Handler<Decision>;
  /** The same, for a request that could not be checked. */
  failed?: Handler<VarcoError>;
}

/**
 * Gives a hook for `onRequest`, or a later stage, that checks each request by the policy's
 * `identify`. A handler finds the decision in `request.varco`.
 */
export function middleware(
  limiter: Client,
  options: Options = {},
): (request: FastifyRequest, reply: FastifyReply, done: (error?: Error) => void) => void {
  const {
    denied = (decision, _, reply) => refuse(reply, denial(decision)),
    failed = (error, _, reply) => refuse(reply, failure(error)),
    ...rest
  } = options;
  const guard = new Guard(limiter, rest);

  async function admits(request: FastifyRequest, reply: FastifyReply): Promise<boolean> {
    const arrival = arrivalOf(request.raw, reply.raw, request.originalUrl);
    const verdict = await guard.judge(request, arrival);
    if (!verdict) return true;
    if (verdict instanceof VarcoError) {
      await failed(verdict, request, reply);
      return false;
    }
    for (const { name, value } of verdict.decision.headers) reply.header(name, value);
    if (!verdict.decision.allowed) {
      await denied(verdict.decision, request, reply);
      return false;
    }
    request.varco = verdict;
    return true;
  }
  // After an async hook, Fastify runs the handler unless the refusal has been sent in full by then.
  return (request, reply, done) => {
    admits(request, reply).then((admitted) => admitted && done(), done);
  };
}

function refuse(reply: FastifyReply, { status, headers, body }: Refusal): void {
  // Fastify would add a charset to the type of a string.
  reply.code(status).headers(headers).send(Buffer.from(body));
}
