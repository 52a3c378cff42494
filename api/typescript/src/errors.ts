import type { Decision } from "./answers.js";

/** The base of this package's errors. */
export class VarcoError extends Error {
  override name = this.constructor.name;
}

/** A fault in the request, which the message names. Nothing was taken. */
export class InvalidError extends VarcoError {}

/** There is no such override or grant. */
export class NotFoundError extends VarcoError {}

/** The nodes refuse the token, or its absence. */
export class ForbiddenError extends VarcoError {}

/** The call needs an upgrade of the nodes to finish. */
export class NeedsUpgradeError extends VarcoError {}

export class ClosedError extends VarcoError {
  constructor() {
    super("the client is closed");
  }
}

/** No node answered. */
export class UnansweredError extends VarcoError {
  /** @param maybeCounted A node was sent the call, so it may have taken effect. */
  constructor(
    message: string,
    readonly maybeCounted = false,
  ) {
    super(message);
  }
}

/** There was no room for the call. It took no effect, so repeat it after a pause. */
export class OverloadedError extends UnansweredError {}

/** An export of usage lacks something, which the message names. */
export class IncompleteError extends VarcoError {}

/** `hold` was denied. */
export class DeniedError extends VarcoError {
  constructor(readonly decision: Decision) {
    super(decision.detail);
  }
}
