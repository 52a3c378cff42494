// Every page works without this. It keeps a page's live parts fresh, and gives "/" to the search.
"use strict";

const refreshMs = 2000;
const timeoutMs = 8000;

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (search && event.key === "/" && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});

const toggle = document.getElementById("live");
const lost = document.getElementById("lost");
let paused = false;
let freshAt = new Date();

function showState() {
  const state = paused ? "Paused" : lost.hidden ? "Live" : "Stale";
  toggle.textContent = state;
  document.body.dataset.state = state.toLowerCase();
}

// replace leaves alone what is being selected, and keeps the focus on the link that has it.
function replace(part, fresh) {
  const selection = getSelection();
  if (!selection.isCollapsed && part.contains(selection.anchorNode)) return;
  const linksTo = (href) => [...part.querySelectorAll("a")].filter((a) => a.href === href);
  const href = document.activeElement.href;
  const focused = linksTo(href).indexOf(document.activeElement);
  part.replaceChildren(...fresh.childNodes);
  linksTo(href)[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(document.body.dataset.refresh, { signal: AbortSignal.timeout(timeoutMs) });
  if (response.status === 401) {
    location.reload(); // The session has ended, and the page will ask for a token.
    return;
  }
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    replace(part, page.getElementById(part.id));
  }
  document.body.dataset.refresh = page.body.dataset.refresh;
  freshAt = new Date();
}

async function keepFresh() {
  if (!paused && !document.hidden) {
    try {
      await refresh();
      lost.hidden = true;
    } catch {
      if (lost.hidden) {
        lost.textContent = `This page is stale: it has had no update from the node since ${freshAt.toLocaleTimeString()}. It keeps trying.`;
        lost.hidden = false;
      }
    }
    showState();
  }
  setTimeout(keepFresh, refreshMs);
}

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    paused = !paused;
    showState();
  });
  showState();
  setTimeout(keepFresh, refreshMs);
}
