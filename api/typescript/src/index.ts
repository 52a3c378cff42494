/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />

export type { Amendment, Block, Decision, Header, Limit, Standing } from "./answers.js";
export type {
  Amount,
  Bucket,
  Credit,
  DeleteOverrideRequest,
  Grant,
  GrantRequest,
  Override,
  OverrideRequest,
  Revocation,
  RevokeRequest,
  Subject,
  UsageRequest,
  UsageRow,
} from "./billing.js";
export type {
  Attributes,
  ChargeRequest,
  CheckRequest,
  Incoming,
  Request,
  ReserveRequest,
  SpentBlock,
  Units,
  WantedBlock,
} from "./calls.js";
export { Client } from "./client.js";
export * from "./errors.js";
export type { Admission } from "./guard.js";
export type { Reservation } from "./reservation.js";
export type { Options } from "./settings.js";
