import { chromium } from "playwright-core";

/** The screens that the console is made for, as options of a browser context. */
export const screens = {
  light: { viewport: { width: 1360, height: 900 } },
  dark: { viewport: { width: 1360, height: 900 }, colorScheme: "dark" },
  phone: { viewport: { width: 390, height: 844 }, isMobile: true },
};

/** Starts the machine's own Chromium, which $CHROMIUM may name. */
export function launch() {
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
}
