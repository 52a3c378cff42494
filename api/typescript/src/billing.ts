// The administration that a billing service needs. Its requests and answers are the API's JSON,
// with the names of the fields in camel case.

import { encode, plain, Rank, type Attributes, type Call } from "./calls.js";
import { IncompleteError, InvalidError } from "./errors.js";

const PAGE_SIZE = 1000;

/** Under a currency, a number is billionths, and a string is money, such as "12.50". */
export type Amount = number | string;

export interface Subject {
  limit: string;
  /** The limit's `per` attributes, and any that choose a variant. */
  attributes: Attributes;
}

export interface GrantRequest extends Subject {
  units: Amount;
  /** A bucket takes each id once, so use the payment's. */
  id: string;
  expiresAt?: Date;
  note?: string;
}

export interface RevokeRequest extends Subject {
  id: string;
  note?: string;
}

export interface OverrideRequest extends Subject {
  rate?: string;
  burst?: Amount;
  max?: number;
  startsOn?: number;
  block?: boolean;
  expiresAt?: Date;
  note?: string;
}

export interface DeleteOverrideRequest extends Subject {
  only?: "block" | "numbers";
}

export interface UsageRequest {
  limit: string;
  attributes?: Attributes;
  /** The first day, as "2027-01-31", in the limit's time zone. */
  since?: string;
  /** The last day, which is included. */
  until?: string;
  by?: "day" | "window";
  /** Takes the rows that there are, although the nodes warn that something is missing. */
  partial?: boolean;
}

export interface Credit {
  grantId: string;
  note: string;
  granted: number;
  spent: number;
  revoked: number;
  remaining: number;
  expiresAt: string | null;
}

export interface Override {
  limit: string;
  subject: string;
  rate: string;
  burst: number;
  max: number;
  startsOn: number;
  block: boolean;
  expiresAt: string | null;
  note: string;
}

export interface Bucket {
  limit: string;
  variant: string;
  subject: string;
  rate: string;
  currency: string;
  unlimited: boolean;
  capacity: number;
  remaining: number;
  used: number;
  held: number;
  debt: number;
  resetMs: number;
  credits: Credit[];
  override: Override | null;
  stale: boolean;
}

export interface Grant {
  /** False if the bucket had taken this id already. */
  applied: boolean;
  bucket: Bucket;
}

export interface Revocation {
  /** False if nothing was left of the grant. */
  applied: boolean;
  credit: Credit;
  bucket: Bucket;
}

export interface UsageRow {
  attributes: Record<string, string>;
  subject: string;
  start: string;
  end: string;
  used: number;
  fromCredit: number;
  denied: number;
  unconfirmed: number;
  final: boolean;
  currency: string;
  /** The row sums the use of the subjects that the nodes had no room to list. */
  unlisted: boolean;
}

export interface Page<T> {
  entries: T[];
  next: Call<Page<T>> | undefined;
}

function amountEntry(name: string, amount: unknown): [string, unknown] {
  if (typeof amount === "number" && !Number.isInteger(amount)) {
    throw new InvalidError(`${name}: give a whole number, or money as a string, such as "12.50"`);
  }
  return [typeof amount === "string" ? `${name}_text` : name, amount];
}

function inSnakeCase(fields: object): object {
  const entries = Object.entries(fields).map(([name, value]: [string, unknown]) => {
    // JSON has null for either, and a node would take that for no expiry or no number at all.
    if (Number.isNaN(value instanceof Date ? value.getTime() : value) || value === Infinity) {
      throw new InvalidError(`${name}: ${String(value)} cannot be sent`);
    }
    if (name === "units" || name === "burst") return amountEntry(name, value);
    return [name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`), plain(name, value)];
  });
  return Object.fromEntries(entries) as object;
}

/** The names of attributes are the user's, and stay as they are. */
function inCamelCase(json: unknown): unknown {
  if (Array.isArray(json)) return json.map(inCamelCase);
  if (typeof json !== "object" || json === null) return json;
  const entries = Object.entries(json).map(([name, value]: [string, unknown]) => [
    name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase()),
    name === "attributes" ? value : inCamelCase(value),
  ]);
  return Object.fromEntries(entries);
}

export function admin<T>(route: string, fields: object): Call<T> {
  return {
    path: `/v1/admin/${route}`,
    body: encode(inSnakeCase(fields)),
    read: (answer: unknown) => inCamelCase(answer) as T,
    rank: Rank.NeverShed,
  };
}

function pages<A, T>(route: string, fields: object, entries: (answer: A) => T[]): Call<Page<T>> {
  const call = admin<A & { nextPageToken: string }>(route, { pageSize: PAGE_SIZE, ...fields });
  return {
    ...call,
    read(json, resent) {
      const answer = call.read(json, resent);
      const pageToken = answer.nextPageToken;
      const next = pageToken ? pages(route, { ...fields, pageToken }, entries) : undefined;
      return { entries: entries(answer), next };
    },
  };
}

export function overrides(request: { limit?: string }): Call<Page<Override>> {
  return pages("override/list", request, (answer: { overrides: Override[] }) => answer.overrides);
}

interface UsageAnswer {
  rows: UsageRow[];
  missingRegions: string[];
  warnings: string[];
  stale: boolean;
}

export function usage({ since, partial, ...rest }: UsageRequest): Call<Page<UsageRow>> {
  for (const [name, day] of Object.entries({ since, until: rest.until })) {
    if (day !== undefined && typeof day !== "string") {
      throw new InvalidError(
        `${name}: give a day as "2027-01-31": a Date's day depends on the zone`,
      );
    }
  }
  for (const [name, value] of Object.entries(rest.attributes ?? {})) {
    // Left out, it would select every subject, and put all their use on one invoice.
    if (value === undefined) throw new InvalidError(`attributes.${name}: is undefined`);
  }
  return pages("usage", { from: since, ...rest }, (answer: UsageAnswer) => {
    const lacks = answer.missingRegions.map((name) => `the region ${name} is missing`);
    lacks.push(...answer.warnings);
    if (answer.stale) lacks.push("the node is cut off from its region");
    if (answer.rows.some((row) => !Number.isSafeInteger(row.used))) {
      lacks.push("a row's use is too large for a number to hold exactly");
    }
    if (lacks.length > 0 && !partial) throw new IncompleteError(lacks.join("; "));
    return answer.rows;
  });
}
