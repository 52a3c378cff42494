// Takes a picture of one page of a console that needs no token.
import { parseArgs } from "node:util";
import { launch, screens } from "./browser.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    screen: { type: "string", default: "light" },
    wait: { type: "string", default: "0" },
    scale: { type: "string", default: "1" },
    whole: { type: "boolean", default: false },
  },
});
const [url, path] = positionals;
if (!path || !screens[values.screen]) {
  console.error("usage: node screenshot.js URL FILE.png [--screen light|dark|phone] [--wait SECONDS] [--scale 2] [--whole]");
  process.exit(2);
}

const browser = await launch();
const page = await browser.newPage({ ...screens[values.screen], deviceScaleFactor: Number(values.scale) });
await page.goto(url);
await page.waitForTimeout(1000 * Number(values.wait)); // A live chart takes a minute to fill.
await page.screenshot({ path, fullPage: values.whole });
await browser.close();
