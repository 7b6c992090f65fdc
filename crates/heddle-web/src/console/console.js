// Keeps the page live: fetches it again, and changes only what differs, so that focus, selection and
// scrolling stay as they are. Every page works without this.

const REFRESH_MS = 2000;
const TIMEOUT_MS = 5000;
const TYPING_MS = 150;
const TICK_MS = 1000;

const pause = document.getElementById("pause");
let isPaused = false;
let timer = 0;
let request = new AbortController();
let updatedAt = new Date();

// A link to stock's newer interface has its page in the fragment, which no server sees.
const STOCK_PAGES = new Map([
  ["yarn-apps", "apps"],
  ["yarn-nodes", "nodes"],
  ["yarn-queues", "scheduler"],
]);
if (location.hash.startsWith("#/")) {
  const app = location.hash.match(/(?:application|appattempt)(_\d+_\d+)/);
  const page = app
    ? `app/application${app[1]}`
    : STOCK_PAGES.get(location.hash.split("/")[1] ?? "");
  if (page) location.replace(`/cluster/${page}`);
}

/** @param {number} delayMs */
function schedule(delayMs) {
  clearTimeout(timer);
  request.abort();
  timer = setTimeout(refresh, delayMs);
}

async function refresh() {
  request = new AbortController();
  const { signal } = request;
  const page = await fetchPage(AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]));
  if (signal.aborted) return;
  if (page) {
    for (const region of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(region.id);
      if (fresh) morph(region, fresh);
    }
    updatedAt = new Date();
    pin();
    showChosen();
  }
  showContact(page !== null);
  if (!isPaused && !document.hidden) schedule(REFRESH_MS);
}

/**
 * Null unless the replica answers with a page of the console.
 * @param {AbortSignal} signal
 * @returns {Promise<Document | null>}
 */
async function fetchPage(signal) {
  try {
    const text = await (await fetch(location.href, { signal })).text();
    const page = new DOMParser().parseFromString(text, "text/html");
    return page.getElementById("content") ? page : null;
  } catch {
    return null;
  }
}

/** @param {boolean} isInTouch */
function showContact(isInTouch) {
  document.getElementById("lost")?.toggleAttribute("hidden", isInTouch);
  document.body.classList.toggle("lost", !isInTouch);
  // The filter may have changed since the replica made these links to the others.
  for (const link of document.querySelectorAll("#signs a")) {
    if (!(link instanceof HTMLAnchorElement)) continue;
    const query = new URLSearchParams(location.search);
    const visitor = new URLSearchParams(link.search).get("user.name");
    if (visitor) query.set("user.name", visitor);
    link.search = query.toString();
    link.hash = location.hash;
  }
  showAge();
}

function showAge() {
  const seconds = Math.floor((Date.now() - updatedAt.getTime()) / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const age = hours
    ? `${hours} h ${minutes % 60} min`
    : minutes
      ? `${minutes} min`
      : `${seconds} s`;
  for (const place of document.querySelectorAll(".age")) {
    place.textContent = `${updatedAt.toLocaleTimeString()}, ${age} ago`;
  }
}

/** Puts what the page chose for itself into the address, so that the next fetch cannot choose again. */
function pin() {
  const url = new URL(location.href);
  const chosen = document.querySelector("[data-pin]")?.getAttribute("data-pin") ?? "";
  for (const [name, value] of new URLSearchParams(chosen)) url.searchParams.set(name, value);
  if (url.href !== location.href) history.replaceState(null, "", url);
}

/** While all that match are chosen, the rows' own boxes have no say. */
function showChosen() {
  const isAll = document.querySelector("#chosen [name=matching]:checked") !== null;
  for (const box of document.querySelectorAll("#chosen [name=node]")) {
    if (!(box instanceof HTMLInputElement)) continue;
    box.indeterminate = isAll;
    box.disabled = isAll;
  }
}

/**
 * Nodes with the same key stand for the same thing.
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  const name = node instanceof Element ? (node.getAttribute("data-key") ?? node.id) : "";
  return `${node.nodeName} ${name}`;
}

/**
 * Makes `node` like `fresh`, but for what the visitor has typed, ticked or opened. A form that makes a
 * change is left as the visitor first saw it.
 * @param {Node} node
 * @param {Node} fresh
 */
function morph(node, fresh) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.matches("form[method=post]") || node.isEqualNode(fresh)) return;
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }

  const spare = Map.groupBy(node.childNodes, keyOf);
  const children = [...fresh.childNodes].map((wanted) => {
    const own = spare.get(keyOf(wanted))?.shift();
    if (own) morph(own, wanted);
    return own ?? wanted;
  });
  // Removals come first, so that nothing that stays has to move, which would cost it the focus.
  for (const gone of [...spare.values()].flat()) gone.remove();
  children.forEach((child, position) => {
    const occupant = node.childNodes[position] ?? null;
    if (occupant !== child) node.insertBefore(child, occupant);
  });
}

/** @param {Event} event */
function search(event) {
  const form = event.target instanceof Element ? event.target.closest("#search") : null;
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    if (value) query.append(name, String(value));
  }
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  schedule(TYPING_MS);
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  const box = document.querySelector("#search input[type=search]");
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping) return;
  if (!(box instanceof HTMLInputElement)) return;
  event.preventDefault();
  box.focus();
  box.select();
}

pin();
if (pause) {
  pause.addEventListener("click", () => {
    isPaused = !isPaused;
    pause.setAttribute("aria-pressed", String(isPaused));
    document.getElementById("paused")?.toggleAttribute("hidden", !isPaused);
    showAge();
    schedule(0);
  });
  document.addEventListener("change", showChosen);
  setInterval(showAge, TICK_MS);
  document.addEventListener("input", search);
  document.addEventListener("submit", search);
  document.addEventListener("keydown", focusSearch);
  document.addEventListener("visibilitychange", () => {
    if (!isPaused && !document.hidden) schedule(0);
  });
  schedule(REFRESH_MS);
}
