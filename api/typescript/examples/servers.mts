// One line guards each framework. The policy's `identify` says who a request is from.

import express from "express";
import { rateLimit } from "express-rate-limit";
import Fastify from "fastify";
import { Hono } from "hono";
import { Client } from "varco";
import { middleware as forExpress } from "varco/express";
import { VarcoStore } from "varco/express-rate-limit";
import { middleware as forFastify } from "varco/fastify";
import { middleware as forHono } from "varco/hono";

const limiter = new Client({ addrs: ["varco-a", "varco-b"], whenUnanswered: "allow" });

export const onExpress = express()
  .use(forExpress(limiter, { describe: (req) => req.path !== "/health" && {} }))
  .get("/left", (req, res) => res.json(req.varco?.decision.limits[0]?.remaining));

export const onFastify = Fastify()
  .addHook("onRequest", forFastify(limiter))
  .get("/left", (request) => request.varco?.decision.limits[0]?.remaining);

export const onHono = new Hono()
  .use(forHono(limiter, { denied: (decision, c) => c.text(decision.detail, 429) }))
  .get("/left", (c) => c.json(c.var.varco?.decision.limits[0]?.remaining));

// Or keep the limits in your code, and change only where they are counted.
export const withStore = express().use(
  rateLimit({ windowMs: 60_000, limit: 100, store: new VarcoStore(limiter) }),
);
