import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import * as varco from "varco";
import { eventually, run, startCluster, temporaryDirectory } from "./nodes.mjs";
import { connect, fakeNode, POLICY, sharedNode, unique } from "./support.mjs";

const node = await sharedNode();

async function all(entries) {
  const list = [];
  for await (const entry of entries) list.push(entry);
  return list;
}

test("import and require give the same classes", () => {
  const required = createRequire(import.meta.url)("varco");
  assert(Object.keys(required).includes("DeniedError"));
  for (const name of Object.keys(required)) assert.equal(varco[name], required[name], name);
});

test("a request that would meet no limit by mistake is refused", async (t) => {
  const limiter = connect(t, node.http, { whenUnanswered: "allow" });
  for (const [request, message] of [
    [{ user: "ada" }, /user/],
    [{ attributes: new Map([["user", "ada"]]) }, /attributes: expected a plain object/],
    [Promise.resolve({}), /the request: expected a plain object/],
    [{ attributes: { user: null } }, /user/],
    [{ attributes: { user: 1n } }, /cannot be sent/],
    [{ attributes: { user: "x".repeat(1 << 20) } }, /at most 1048576 bytes/],
    [{ cost: NaN }, /cost/],
    [{ units: { tokens: 1.5 } }, /tokens/],
    [{ waitMs: NaN }, /waitMs/],
  ]) {
    await assert.rejects(limiter.check(request), { name: "InvalidError", message });
  }
});

test("a block's unused checks are given back", async (t) => {
  const limiter = connect(t, node.http);
  const wanted = [{ hot: unique() }, { user: unique() }].map((attributes) => ({
    check: { attributes },
    checks: 10,
  }));
  const blocks = await limiter.takeBlocks(wanted);
  assert.deepEqual([blocks[0].checks, blocks[1].checks], [10, 0]);
  await limiter.returnBlocks(blocks.map(({ token }) => ({ token, used: 4 })));
  await assert.rejects(limiter.returnBlocks([{ token: "x", used: 1 }]), varco.InvalidError);
});

test("a grant counts once, and can be revoked", async (t) => {
  const billing = connect(t, node.http);
  const subject = { limit: "plan", attributes: { customer_id: unique() } };
  const grant = { ...subject, units: 50, id: "invoice", expiresAt: new Date("2090-01-31") };
  assert.equal((await billing.grant(grant)).applied, true);
  const { applied, bucket } = await billing.grant(grant);
  assert.deepEqual([applied, bucket.remaining], [false, 60]);
  assert.equal(bucket.credits[0].expiresAt, "2090-01-31T00:00:00Z");
  await assert.rejects(billing.grant({ ...grant, expiresAt: new Date("soon") }), /expiresAt/);

  assert.equal((await billing.revokeGrant({ ...subject, id: "invoice" })).credit.revoked, 50);
  await assert.rejects(billing.revokeGrant({ ...subject, id: "other" }), varco.NotFoundError);
  await billing.check({ attributes: subject.attributes, cost: 3 });
  assert.equal((await billing.bucket(subject)).used, 3);
  assert.equal((await billing.reset(subject)).remaining, 10);
});

test("money is given as it is written, or in billionths", async (t) => {
  const billing = connect(t, node.http);
  const subject = { limit: "spend", attributes: { spender: unique() } };
  for (const [i, amount] of ["12.50", 12.5e9].entries()) {
    const { bucket } = await billing.grant({ ...subject, units: amount, id: `invoice-${i}` });
    assert.equal(bucket.credits[i].granted, 12.5e9);
    assert.equal((await billing.setOverride({ ...subject, burst: amount })).burst, 12.5e9);
  }
  await assert.rejects(billing.grant({ ...subject, units: 12.5, id: "a" }), /money as a string/);
});

test("an override is set, listed and deleted", async (t) => {
  const billing = connect(t, node.http);
  const subject = { limit: "plan", attributes: { customer_id: unique() } };
  const set = await billing.setOverride({ ...subject, rate: "99/month", startsOn: 5 });
  assert.equal(set.startsOn, 5);
  assert.deepEqual(await all(billing.overrides({ limit: "plan" })), [set]);
  await billing.setOverride({ ...subject, block: true });
  assert.equal((await billing.deleteOverride(subject)).rate, "99/month");
  assert.equal(await billing.deleteOverride(subject), null);
});

test("usage has what was counted, under the attributes' own names", async (t) => {
  const billing = connect(t, node.http);
  const attributes = { customer_id: unique() };
  await billing.check({ attributes, cost: 7 });
  const [row] = await eventually(async () => {
    const rows = await all(billing.usage({ limit: "plan", attributes, since: "2020-01-01" }));
    return rows.length > 0 && rows;
  });
  assert.deepEqual([row.attributes, row.used, row.fromCredit], [attributes, 7, 0]);
  await assert.rejects(all(billing.usage({ limit: "plan", until: new Date() })), /the zone/);
});

test("usage of a subject that is undefined is not everybody's", async (t) => {
  const rows = connect(t, node.http).usage({
    limit: "plan",
    attributes: { customer_id: undefined },
  });
  await assert.rejects(all(rows), { name: "InvalidError", message: /customer_id: is undefined/ });
});

test("usage follows its pages, and says when a region is missing", async (t) => {
  const page = { warnings: [], stale: false, missing_regions: [], next_page_token: "" };
  const fake = await fakeNode(t, ({ body }) =>
    body.page_token === "2"
      ? [200, { ...page, rows: [{ used: 2 }], missing_regions: ["west"] }]
      : [200, { ...page, rows: [{ used: 1 }], next_page_token: "2" }],
  );
  const billing = connect(t, fake.addr);
  const incomplete = { name: "IncompleteError", message: "the region west is missing" };
  await assert.rejects(all(billing.usage({ limit: "plan" })), incomplete);
  const rows = await all(billing.usage({ limit: "plan", partial: true }));
  assert.deepEqual(rows, [{ used: 1 }, { used: 2 }]);
});

test("a token that cannot check still serves a billing service", async (t) => {
  const token = await node.cli("token", "create", "billing", "--can", "read,support");
  const billing = connect(t, node.http, { token });
  const subject = { limit: "plan", attributes: { customer_id: unique() } };
  assert.equal((await billing.grant({ ...subject, units: 1, id: "a" })).applied, true);
  await assert.rejects(billing.check(), varco.ForbiddenError);
});

test("TLS checks the certificate", async (t) => {
  const directory = temporaryDirectory();
  const [cert, key] = [join(directory, "node.pem"), join(directory, "node.key")];
  const make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=varco";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key];
  await run("openssl", [...make.split(" "), ...names]);
  const flags = ["--tls-cert", cert, "--tls-key", key];
  const { addrs, close } = await startCluster(POLICY, { flags, waitFlags: ["--tls-ca", cert] });
  t.after(close);

  const trusting = connect(t, addrs, { tls: { ca: readFileSync(cert) } });
  for (const remaining of [999, 998]) {
    const decision = await trusting.check({ attributes: { user: "ada" } });
    assert.equal(decision.limits[0].remaining, remaining);
  }
  const refused = { message: /self.signed certificate/, maybeCounted: false };
  await assert.rejects(connect(t, `https://${addrs[0]}`).check(), refused);
  await assert.rejects(connect(t, addrs).check(), /expects TLS/);
});

test("the gRPC port is named as a mistake", async (t) => {
  await assert.rejects(connect(t, node.grpc).check(), /gRPC port/);
});

test("an address may be written as people do", async (t) => {
  for (const addrs of [` HTTP://${node.http}/ `, `${node.http}, ${node.http},`, [node.http]]) {
    assert.equal((await connect(t, addrs).check()).allowed, true);
  }
});

test("bad options are refused", () => {
  for (const [options, message] of [
    [{ addrs: undefined }, /needs the address/],
    [{ addrs: [undefined] }, /not one HOST/],
    [{ addrs: "a:99999" }, /not one HOST/],
    [{ addrs: "a/v1" }, /not one HOST/],
    [{ addrs: "http://:secret@a" }, /addrs: an address cannot hold a token: set token$/],
    [{ addrs: "http://a", tls: true }, /plain HTTP/],
    [{ tls: "ca.pem" }, /tls must be/],
    [{ token: "a\r\nb" }, /one word/],
    [{ whenUnanswered: "open" }, /"fail", "allow" or "deny"/],
    [{ timeout: 3 }, /no option "timeout"/],
    [{ timeoutMs: 0.5 }, /whole milliseconds/],
    [{ silenceMs: 1 }, /from 20/],
  ]) {
    assert.throws(() => new varco.Client({ addrs: "a", ...options }), message);
  }
});
