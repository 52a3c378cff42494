// One Express application: app.mjs store|middleware|redis ADDRESS

import express from "express";
import { rateLimit } from "express-rate-limit";
import { RedisStore } from "rate-limit-redis";
import { createClient } from "redis";
import { Client } from "varco";
import { middleware } from "varco/express";
import { VarcoStore } from "varco/express-rate-limit";

const limitOn = (store) =>
  rateLimit({ store, limit: 1_000_000, keyGenerator: (req) => req.headers["x-api-key"] });

const LIMITERS = {
  store: (addrs) => limitOn(new VarcoStore(new Client({ addrs }))),
  middleware: (addrs) => middleware(new Client({ addrs })),
  async redis(url) {
    const redis = await createClient({ url }).connect();
    return limitOn(new RedisStore({ sendCommand: (...args) => redis.sendCommand(args) }));
  },
};

const [kind, address] = process.argv.slice(2);
const server = express()
  .use(await LIMITERS[kind](address))
  .get("/", (_, res) => res.send("served"))
  .listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
