// The tests share one cluster, and run in this order.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, before, test } from "node:test";
import axe from "axe-core";
import { launch, screens } from "./browser.js";
import { admin, adminToken, check, nodes, startTraffic } from "./cluster.js";

const policy = await readFile("policy.yaml", "utf8");
const hostile = `<img/src=x/onerror=alert(1)>"'><script>alert(2)</script>{{.}}`;
const secret = "sk-live-customer-fedcba9876543210";
let browser, desk, stopTraffic;

before(async () => {
  browser = await launch();
  desk = await makeToken("desk", ["read", "support"]);
  stopTraffic = startTraffic([{ api_key: secret }]);
});

after(async () => {
  await stopTraffic();
  await browser.close();
});

async function makeToken(name, rights) {
  return (await admin("token/create", { name, rights })).token;
}

function applyPolicy(source, note) {
  return admin("policy/apply", { source, note });
}

/** Opens a page, and fails the test if a script or the content security policy ever complains. */
async function open(t, node = nodes[0]) {
  const context = await browser.newContext({ ...screens.light, baseURL: node.url });
  const page = await context.newPage();
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("dialog", (dialog) => complaints.push(`a script ran: ${dialog.message()}`));
  page.on("console", (message) => message.text().includes("Content Security Policy") && complaints.push(message.text()));
  page.on("request", (request) => {
    const url = decodeURIComponent(request.url());
    if (!nodes.some((n) => url.startsWith(n.url)) || [secret, desk, adminToken].some((s) => url.includes(s))) complaints.push(`asked for ${url}`);
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(complaints, []);
  });
  return page;
}

async function signIn(t, token, node) {
  const page = await open(t, node);
  await page.goto("/ui");
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  return page;
}

const sees = (within, text) => within.getByText(text).first().waitFor();
const card = (page, limit) => page.getByRole("region", { name: limit, exact: true });
const press = (within, name) => within.getByRole("button", { name, exact: true }).or(within.getByRole("link", { name, exact: true })).click();

async function lookUp(page, text) {
  await page.getByLabel("Look up a subject").fill(text);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

/** Loads a page until it shows what takes a moment to reach every node. */
async function comesToShow(page, text) {
  for (const deadline = Date.now() + 30_000; !(await page.getByText(text).count()); await page.reload()) {
    assert.ok(Date.now() < deadline, `${text} is not in: ${await page.locator("main").innerText()}`);
    await page.waitForTimeout(200);
  }
}

/** Makes a change from a limit's card. One with fields is reviewed first. */
async function change(page, limit, link, fields, note, button) {
  await press(card(page, limit), link);
  for (const [label, value] of Object.entries({ ...fields, Note: note })) await page.getByLabel(label, { exact: true }).fill(value);
  if (Object.keys(fields).length > 0) await press(page, "Review");
  await press(page, button);
  await page.locator("[role=status] .good").waitFor();
}

async function photograph(page, name) {
  const directory = process.env.VARCO_TEST_SCREENSHOTS;
  if (directory) await page.screenshot({ path: `${directory}/${name}.png`, fullPage: true, caret: "initial" });
}

/** Runs axe-core on a page as each screen shows it, and finds whatever makes it scroll sideways. */
async function inspect(page, name) {
  const live = page.locator("#live");
  if (await live.count()) await live.press("Enter"); // The page holds still.
  await page.evaluate(axe.source);
  const found = [];
  for (const [screen, { viewport, colorScheme = "light" }] of Object.entries(screens)) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    await photograph(page, `${screen}-${name}`);
    const options = { resultTypes: ["violations"], preload: false, ...(screen === "dark" && { runOnly: ["color-contrast", "link-in-text-block"] }) };
    const violations = await page.evaluate(async (o) => (await axe.run(o)).violations, options);
    found.push(...violations.flatMap((v) => v.nodes.slice(0, 3).map((n) => `${screen} ${name}: ${v.id}: ${n.html.slice(0, 120)}`)));
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    if (width > viewport.width) found.push(`${screen} ${name}: is ${width} pixels wide`);
  }
  if (await live.count()) await live.press("Enter");
  return found;
}

test("a ticket goes from a lookup to a top-up, by keyboard", async (t) => {
  await admin("override/set", { limit: "api", attributes: { tenant: "acme" }, rate: "20000/s", burst: 20000, note: "launch week" });
  assert.equal(await check({ tenant: "acme" }, { cost: 10000 }), 200);
  assert.equal(await check({ tenant: "acme" }), 402);

  const page = await signIn(t, desk);
  await page.keyboard.press("/");
  await page.keyboard.type("Tenant = acme\n");
  await sees(card(page, "plan"), "Used up");
  await comesToShow(page, "plan denied 1 check");
  await comesToShow(page, "10,000 used, 1 check denied");

  await card(page, "plan").getByRole("link", { name: "Grant credit" }).press("Enter");
  await page.locator("[name=amount]:focus").waitFor();
  for (const text of ["5000", "30d", "ticket-1042"]) {
    await page.keyboard.insertText(text);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.insertText("Ran out during their launch");
  await page.keyboard.press("Enter");
  await sees(page, /Give tenant=acme a credit of 5,000 under plan, until/);
  assert.equal(await check({ tenant: "acme" }), 402, "nothing changes before the confirmation");
  await page.getByRole("button", { name: "Grant credit" }).press("Enter");
  await sees(page, "Granted 5,000 under plan.");
  await sees(card(page, "plan"), "5,000 left of 5,000");
  assert.equal(await check({ tenant: "acme" }, { cost: 1200 }), 200);

  await page.goto(nodes[1].url + "/ui/changes?q=tenant%3Dacme&by=desk");
  await comesToShow(page, /id ticket-1042.*: Ran out during their launch/);
});

test("a policy's history shows what changed, and a request can be tried", async (t) => {
  await applyPolicy(policy.replace("rate: 5/minute", "rate: 3/minute") + "\n  - {name: exports, per: tenant, match: {path: /export}, algorithm: concurrency, max: 2}\n", "Tighten sign-ins, and cap exports");
  const page = await signIn(t, desk);
  await press(page, "Policy");
  await sees(page, "rate: 5/minute, burst 5 → 3/minute, burst 3");
  await page.getByRole("link", { name: /Revision 1/ }).click();
  await sees(page, "not in force");
  await sees(page, "rate: 5/minute");
  await sees(page, "api_key: ****cdef");

  await press(page, "Try a request");
  await page.getByLabel("Attributes").fill("ip=198.51.100.1 method=POST path=/login");
  await press(page, "Try");
  await sees(page, "It meets 1 limit");
  await sees(page, "3/minute, burst 3 (token_bucket) for ip=198.51.100.1");
});

test("every page suits every screen, with no axe-core violation", async (t) => {
  const pages = {
    overview: "", lookup: "subject", subject: "subject?q=tenant%3Dacme", limits: "limits", limit: "limit?name=api", fair: "limit?name=provider",
    bans: "limit?name=login", grant: "change?do=grant&limit=plan&q=tenant%3Dacme", policy: "policy", try: "try?q=tenant%3Dacme", nodes: "nodes", changes: "changes", missing: "nothing",
  };
  const outside = await open(t);
  await outside.goto("/ui/");
  const found = await inspect(outside, "sign-in");
  const page = await signIn(t, desk);
  for (const [name, address] of Object.entries(pages)) {
    await page.goto(`/ui/${address}`);
    found.push(...(await inspect(page, name)));
  }
  assert.deepEqual(found, []);
});

test("a read-only token is offered no change, and a revoked one is shown out", async (t) => {
  const page = await signIn(t, await makeToken("viewer", ["read"]));
  await lookUp(page, "tenant=acme");
  await sees(card(page, "plan"), "ticket-1042");
  assert.equal(await page.locator("a[href*='/ui/change?']").count(), 0);
  await page.goto("/ui/change?do=reset&limit=plan&q=tenant%3Dacme");
  await sees(page, "This needs the right support, and the token viewer has only: read.");

  await page.goto("/ui/");
  assert.equal(await page.evaluate(() => document.cookie), "");
  await admin("token/revoke", { name: "viewer" });
  await sees(page, "it has been revoked");
});

test("a secret is masked, and stays out of addresses", async (t) => {
  const page = await signIn(t, desk);
  await lookUp(page, `api_key=${secret}`);
  await sees(page, "api_key=****3210");
  await change(page, "keys", "Reset", {}, "A loop in their script", "Reset bucket");
  assert.ok(!(await page.content()).includes(secret));
});

test("hostile text stays text, in every field", async (t) => {
  await applyPolicy(`${policy}\n# ${hostile}\n  - {name: odd, per: user, match: {path: ${JSON.stringify("/" + hostile)}}, rate: 1/day, message: ${JSON.stringify(hostile)}}\n`, hostile);
  const stop = startTraffic([{ user: hostile, path: `/${hostile}` }]);
  t.after(stop);
  const page = await signIn(t, desk);
  async function isInert() {
    await page.waitForLoadState();
    assert.equal(await page.locator("body img, body script").count(), 0, page.url());
    assert.ok(!(await page.content()).includes("\u202e"), page.url());
  }
  await sees(page, "user=<img/src=x");
  await lookUp(page, `tenant=${hostile}`);
  const note = `${hostile} \u202e`;
  await change(page, "plan", "Grant credit", { Amount: "1", Reference: hostile }, note, "Grant credit");
  await change(page, "plan", "Override", { Rate: "5/month" }, note, "Set override");
  await isInert();
  assert.equal(await card(page, "plan").getByText(hostile).count(), 3);
  assert.deepEqual(await inspect(page, "hostile"), []);
  await change(page, "plan", "Revoke", {}, note, "Revoke grant");
  await change(page, "plan", "Block", { Ends: "1h" }, note, "Block");
  assert.equal(await check({ tenant: hostile }), 402);
  await isInert();
  await change(page, "plan", "Lift block", {}, note, "Lift block");
  await change(page, "plan", "Remove", {}, note, "Remove override");
  assert.equal(await check({ tenant: hostile }), 200);

  for (const address of ["changes", "policy", "limit?name=odd"]) {
    await page.goto(`/ui/${address}`);
    await sees(page, "<img/src=x");
    await isInert();
  }
  const forms = ["subject?q=tenant%3Dacme", "try?q=tenant%3Dacme", "changes", "limits", "change?do=grant&limit=plan&q=tenant%3Dacme", "change?do=override&limit=api&q=tenant%3Dacme"];
  for (const address of forms) {
    await page.goto(`/ui/${address}`);
    const fields = await page.locator("main form:not(.search) input:not([type=hidden])").all();
    for (const field of fields) await field.fill((await field.getAttribute("name")) === "q" ? `tenant=${hostile}` : hostile);
    await Promise.all([page.waitForEvent("load"), fields[0].press("Enter")]);
    assert.ok((await page.locator("input").evaluateAll((all) => all.map((input) => input.value))).includes(hostile), address);
    await isInert();
  }
});

test("a node's death shows on the others, and its own page says that it is stale", async (t) => {
  await stopTraffic();
  const [survivor, doomed] = [await signIn(t, desk, nodes[0]), await signIn(t, desk, nodes[2])];
  await sees(survivor, "3 of 3 nodes serving. The region can lose 1 more node.");
  process.kill(nodes[2].pid, "SIGKILL");
  await sees(doomed, "This page is stale");
  await photograph(doomed, "stale");
  await sees(survivor, "2 of 3 nodes serving. The region can lose no more nodes.");
  await press(survivor, "Nodes");
  await sees(survivor, `${nodes[2].name}: down`);
  assert.deepEqual(await inspect(survivor, "degraded"), []);

  process.kill(nodes[1].pid, "SIGKILL");
  await sees(survivor, `${nodes[0].name} is cut off from its region`);
  await lookUp(survivor, "tenant=acme");
  await sees(survivor, "This page is stale.");
  await photograph(survivor, "cut-off");
});
