// Connections to one node.

import * as http from "node:http";
import * as https from "node:https";
import type { Endpoint } from "./settings.js";

// A firewall may forget a connection that is idle for longer, and tell neither end.
const LONGEST_IDLE_MS = 60_000;
// Far above the longest page or batch.
const MAX_ANSWER_BYTES = 64 << 20;

export interface Answer {
  status: number;
  retryAfterMs: number;
  /** Undefined if the body is no JSON object, such as a proxy's page of HTML. */
  json: object | undefined;
}

export interface Failure {
  cause: string;
  /** There was a connection, so the node may have acted on the request. */
  sent: boolean;
}

export interface Exchange {
  /** It never rejects. */
  outcome: Promise<Answer | Failure>;
  abort(cause: string): void;
}

/** A pool of connections. Those that are idle keep no process alive. */
export class Pool {
  readonly #agent: http.Agent;
  readonly #endpoint: Endpoint;
  readonly #exchanges = new Set<Exchange>();

  constructor(endpoint: Endpoint, maxSockets: number) {
    const options = { keepAlive: true, maxSockets, timeout: LONGEST_IDLE_MS };
    const { tls } = endpoint;
    this.#agent = tls ? new https.Agent({ ...tls, ...options }) : new http.Agent(options);
    this.#endpoint = endpoint;
  }

  /** An exchange in the background keeps no process alive either. */
  exchange(path: string, body: string, { inBackground = false } = {}): Exchange {
    const { host, port, tls, token } = this.#endpoint;
    const request = (tls ? https : http).request({
      agent: this.#agent,
      host,
      port,
      path,
      method: body ? "POST" : "GET",
      headers: token ? { authorization: `Bearer ${token}` } : {},
    });
    let sent = false;
    let resolve: (outcome: Answer | Failure) => void;
    const end = (outcome: Answer | Failure) => {
      const isFirst = this.#exchanges.delete(exchange);
      resolve(outcome);
      if (isFirst && "cause" in outcome) request.destroy();
    };
    const exchange: Exchange = {
      outcome: new Promise((given) => (resolve = given)),
      abort: (cause) => end({ cause, sent }),
    };
    this.#exchanges.add(exchange);

    request.on("error", (error) => exchange.abort(causeOf(error)));
    request.on("socket", (socket) => {
      if (inBackground) socket.unref();
      sent = !socket.connecting;
      if (!sent) socket.once(tls ? "secureConnect" : "connect", () => (sent = true));
    });
    request.on("response", (response) => {
      const chunks: Buffer[] = [];
      let size = 0;
      response.on("error", (error) => exchange.abort(causeOf(error)));
      response.on("data", (chunk: Buffer) => {
        chunks.push(chunk);
        size += chunk.length;
        if (size > MAX_ANSWER_BYTES) exchange.abort("its answer is too long");
      });
      response.on("end", () => end(answerOf(response, Buffer.concat(chunks))));
    });
    request.end(body);
    return exchange;
  }

  /** Ends the exchanges in flight, and drops every connection. */
  abort(cause: string): void {
    for (const exchange of this.#exchanges) exchange.abort(cause);
    this.#agent.destroy();
  }
}

function causeOf(error: NodeJS.ErrnoException): string {
  if (error.code === "HPE_INVALID_CONSTANT")
    return "it does not speak HTTP/1: is it the gRPC port?";
  // The error for a name with several addresses has no message.
  return error.message || String(error.code);
}

function answerOf(response: http.IncomingMessage, body: Buffer): Answer {
  const retryAfterMs = 1000 * (Number(response.headers["retry-after"]) || 1);
  return { status: response.statusCode ?? 0, retryAfterMs, json: objectIn(body) };
}

function objectIn(body: Buffer): object | undefined {
  try {
    const value: unknown = JSON.parse(body.toString());
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}
