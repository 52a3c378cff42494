// The nodes that console_test.go has started, through their HTTP API.
import assert from "node:assert/strict";

export const nodes = JSON.parse(process.env.VARCO_TEST_NODES);
export const adminToken = process.env.VARCO_TEST_ADMIN_TOKEN;

function post(path, body, node = nodes[0]) {
  return fetch(node.url + path, { method: "POST", body: JSON.stringify(body), headers: { authorization: `Bearer ${adminToken}` } });
}

export async function admin(path, body) {
  const response = await post(`/v1/admin/${path}`, body);
  assert.equal(response.status, 200, await response.clone().text());
  return response.json();
}

/** Sends a check, and returns its status. */
export async function check(attributes, more = {}, node = nodes[0]) {
  const response = await post("/v1/check", { attributes, ...more }, node);
  await response.text();
  return response.status;
}

/** Keeps some tenants busy, and returns a function that stops them. */
export function startTraffic(more = []) {
  const chat = (tenant, tier, tokens) => [{ tenant, tier, path: "/v1/chat" }, { units: { tokens } }];
  const calls = [
    chat("globex", "pro", 1500), chat("initech", "free", 3000), chat("umbrella", "free", 200),
    [{ tenant: "hooli" }, { cost: 6 }], [{ ip: "203.0.113.7", method: "POST", path: "/login" }], ...more.map((attributes) => [attributes]),
  ];
  let running = true;
  const loops = calls.map(async ([attributes, rest], i) => {
    while (running) {
      await check(attributes, rest, nodes[i % nodes.length]);
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
  });
  return async () => {
    running = false;
    await Promise.all(loops);
  };
}
