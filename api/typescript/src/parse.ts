// Reads an HTTP/1.1 response, as a node or a proxy in front of it sends one.

const MAX_HEAD_BYTES = 64 << 10;
// Far above the longest page or batch.
const MAX_ANSWER_BYTES = 64 << 20;

export interface Answer {
  status: number;
  retryAfterMs: number;
  /** Undefined if the body is no JSON object, such as a proxy's page of HTML. */
  json: object | undefined;
  /** Its connection can take another request. */
  keepAlive: boolean;
}

/** Returns the answer, or the least number of bytes that it has. Throws if there can be none. */
export function parse(bytes: Buffer): Answer | number {
  if (!"HTTP/1.".startsWith(bytes.toString("latin1", 0, 7))) {
    throw new Error("it does not speak HTTP/1: is it the gRPC port?");
  }
  const headEnd = bytes.indexOf("\r\n\r\n");
  if (headEnd < 0) return atMost(MAX_HEAD_BYTES, bytes.length + 1);
  const head = bytes.toString("latin1", 0, headEnd);
  const body = bodyOf(bytes, head, headEnd + 4);
  if (typeof body === "number") return atMost(MAX_ANSWER_BYTES, body);
  const mayStay = head.startsWith("HTTP/1.1") && !/^connection:.*close/im.test(head);
  return {
    status: Number(head.slice(9, 12)),
    retryAfterMs: 1000 * Number(/^retry-after: *(\d+)/im.exec(head)?.[1] ?? 1),
    json: objectIn(body.content),
    // Bytes that nobody asked for must not pass for the next answer.
    keepAlive: mayStay && body.end === bytes.length,
  };
}

interface Body {
  content: Buffer;
  end: number;
}

function bodyOf(bytes: Buffer, head: string, start: number): Body | number {
  if (/^transfer-encoding: *chunked/im.test(head)) return chunkedBody(bytes, start);
  const length = /^content-length: *(\d+)/im.exec(head);
  // This is a node's answer to plain text on a TLS port.
  if (!length && bytes.includes("takes HTTPS", start)) throw new Error("it expects TLS: set tls");
  if (!length) throw new Error("its answer has no length");
  const end = start + Number(length[1]);
  return bytes.length < end ? end : { content: bytes.subarray(start, end), end };
}

function chunkedBody(bytes: Buffer, start: number): Body | number {
  const chunks: Buffer[] = [];
  for (let at = start; ;) {
    const lineEnd = bytes.indexOf("\r\n", at);
    if (lineEnd < 0) return bytes.length + 1;
    const size = parseInt(bytes.toString("latin1", at, lineEnd), 16);
    if (!(size >= 0)) throw new Error("its answer has a chunk without a size");
    if (size === 0) {
      // Any trailers come before the empty line.
      const last = bytes.indexOf("\r\n\r\n", lineEnd);
      return last < 0 ? bytes.length + 1 : { content: Buffer.concat(chunks), end: last + 4 };
    }
    at = lineEnd + 2 + size + 2;
    if (bytes.length < at) return at;
    chunks.push(bytes.subarray(lineEnd + 2, at - 2));
  }
}

function atMost(limit: number, size: number): number {
  if (size > limit) throw new Error("its answer is too long");
  return size;
}

function objectIn(content: Buffer): object | undefined {
  try {
    const value: unknown = JSON.parse(content.toString());
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}
