// Connections to one node. They are plain sockets, because node:http would be about half of what a
// check costs this process, even in a batch.

import * as net from "node:net";
import * as tls from "node:tls";
import { parse, type Answer } from "./parse.js";
import type { Endpoint } from "./settings.js";

// A firewall may forget a connection that is idle for longer, and tell neither end.
const LONGEST_IDLE_MS = 60_000;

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

interface Pending {
  request: string;
  resolve: (outcome: Answer | Failure) => void;
  connection?: Connection;
}

/** No connection keeps a process alive: the timer of a call in flight does. */
export class Pool {
  readonly #open = new Set<Connection>();
  readonly #idle: Connection[] = [];
  readonly #queue = new Set<Pending>();
  readonly #commonHead: string;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly maxConnections: number,
  ) {
    const { host, port, token } = endpoint;
    const authority = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
    const authorization = token && `Authorization: Bearer ${token}\r\n`;
    this.#commonHead = `HTTP/1.1\r\nHost: ${authority}\r\n${authorization}`;
  }

  /** Without a body, it is a GET. */
  exchange(path: string, body: string): Exchange {
    const request = body
      ? `POST ${path} ${this.#commonHead}Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`
      : `GET ${path} ${this.#commonHead}\r\n`;
    let pending: Pending;
    const outcome = new Promise<Answer | Failure>((resolve) => {
      pending = { request, resolve };
      this.#queue.add(pending);
    });
    this.#dispatch();
    return { outcome, abort: (cause) => this.#abort(pending, cause) };
  }

  /** Ends every exchange, and drops every connection. */
  abort(cause: string): void {
    for (const pending of this.#queue) this.#abort(pending, cause);
    for (const connection of this.#open) connection.close(cause);
  }

  #abort(pending: Pending, cause: string): void {
    if (this.#queue.delete(pending)) pending.resolve({ cause, sent: false });
    else pending.connection?.close(cause);
  }

  #dispatch(): void {
    for (const pending of this.#queue) {
      if (this.#idle.length === 0 && this.#open.size >= this.maxConnections) return;
      this.#queue.delete(pending);
      const connection = this.#idle.pop() ?? this.#connect();
      connection.begin(pending);
    }
  }

  #connect(): Connection {
    const connection = new Connection(this.endpoint, {
      idle: () => {
        this.#idle.push(connection);
        this.#dispatch();
      },
      closed: () => {
        this.#open.delete(connection);
        const at = this.#idle.indexOf(connection);
        if (at >= 0) this.#idle.splice(at, 1);
        this.#dispatch();
      },
    });
    this.#open.add(connection);
    return connection;
  }
}

/** It carries one exchange at a time. */
class Connection {
  readonly #socket: net.Socket;
  #isConnected = false;
  #isClosed = false;
  #pending: Pending | undefined;
  #received: Buffer[] = [];
  #receivedBytes = 0;
  #neededBytes = 0;

  constructor(
    { host, port, tls: secure }: Endpoint,
    private readonly tell: { idle(): void; closed(): void },
  ) {
    const servername = net.isIP(host) ? undefined : host;
    this.#socket = secure
      ? tls.connect({ servername, ...secure, host, port })
      : net.connect({ host, port });
    this.#socket.setNoDelay().setTimeout(LONGEST_IDLE_MS).unref();
    this.#socket.once(secure ? "secureConnect" : "connect", () => {
      this.#isConnected = true;
      this.#write();
    });
    this.#socket.on("data", (data: Buffer) => this.#read(data));
    this.#socket.on("timeout", () => this.#pending ?? this.close("it was idle"));
    this.#socket.on("end", () => this.close("the connection was closed"));
    // The error for a name with several addresses has no message.
    this.#socket.on("error", (error: NodeJS.ErrnoException) => {
      this.close(error.message || String(error.code));
    });
  }

  begin(pending: Pending): void {
    this.#pending = pending;
    pending.connection = this;
    if (this.#isConnected) this.#write();
  }

  close(cause: string): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#socket.destroy();
    this.#finish({ cause, sent: this.#isConnected });
    this.tell.closed();
  }

  #write(): void {
    if (this.#pending) this.#socket.write(this.#pending.request);
  }

  #read(data: Buffer): void {
    if (!this.#pending) return this.close("it answered no request");
    this.#received.push(data);
    this.#receivedBytes += data.length;
    if (this.#receivedBytes < this.#neededBytes) return;
    let answer: Answer | number;
    try {
      answer = parse(this.#received.length === 1 ? data : Buffer.concat(this.#received));
    } catch (error) {
      return this.close((error as Error).message);
    }
    if (typeof answer === "number") {
      this.#neededBytes = answer;
      return;
    }
    this.#finish(answer);
    if (answer.keepAlive) this.tell.idle();
    else this.close("it takes no more requests");
  }

  #finish(outcome: Answer | Failure): void {
    const pending = this.#pending;
    this.#pending = undefined;
    this.#received = [];
    this.#receivedBytes = 0;
    this.#neededBytes = 0;
    if (!pending) return;
    // An abort that comes late must not reach the next exchange.
    pending.connection = undefined;
    pending.resolve(outcome);
  }
}
