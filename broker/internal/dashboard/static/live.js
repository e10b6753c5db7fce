// Keeps the page up to date: it fetches the page again, and changes only the nodes that differ. So focus, selection,
// scroll positions, typed text and open details stay as they are. Every page works without it.
//
// It asks, and is not told, since that needs no care when the leader changes, and holds no connection for each tab.

const indicator = document.getElementById("live");
const output = () => document.getElementById("output");
let paused = false;

const alike = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    const grown = fresh.data.startsWith(node.data); // as output does
    return grown ? node.appendData(fresh.data.slice(node.length)) : (node.data = fresh.data);
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    value === null ? node.removeAttribute(name) : node.setAttribute(name, value);
  }

  // A child with an id is never taken for another, so a row keeps the focus while others come and go.
  const children = [...fresh.childNodes];
  const ids = new Set(children.map((child) => child.id));
  const known = new Map([...node.children].filter((child) => child.id && ids.has(child.id)).map((child) => [child.id, child]));
  let next = node.firstChild;
  const drop = () => {
    const stale = next;
    next = stale.nextSibling;
    stale.remove();
  };
  for (const child of children) {
    const twin = known.get(child.id);
    while (next && (twin ? next !== twin && !known.has(next.id) : next.id && !known.has(next.id))) drop();
    if (twin && twin !== next) next = node.insertBefore(twin, next);
    if (next && alike(next, child)) {
      patch(next, child);
      next = next.nextSibling;
    } else {
      node.insertBefore(child, next);
    }
  }
  while (next) drop();
}

function show(state) {
  if (indicator.textContent !== state) indicator.textContent = indicator.dataset.state = state;
}

async function update() {
  const source = document.querySelector("[data-source]")?.dataset.source ?? location.href;
  const response = await fetch(source, { signal: AbortSignal.timeout(10_000) });
  if (response.status === 401) return location.reload();
  if (!response.ok && response.status !== 404) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (paused) return;
  const before = output();
  const following = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 8;
  patch(document.getElementById("main"), fresh.getElementById("main"));
  document.title = fresh.title;
  if (following) output()?.scrollTo(0, output().scrollHeight);
  show("Live");
}

async function keepUp() {
  const began = performance.now();
  if (!paused && !document.hidden) await update().catch(() => paused || show("Reconnecting"));
  // A page that is costly to make is asked for less often.
  const longestPause = Number(document.querySelector("[data-longest-pause]")?.dataset.longestPause ?? 5000);
  setTimeout(keepUp, Math.min(1000 + 10 * (performance.now() - began), longestPause));
}

indicator.addEventListener("click", () => show((paused = !paused) ? "Paused" : "Live"));
output()?.scrollTo(0, output().scrollHeight);
// The answer to a form that was refused cannot be fetched again.
if (!location.pathname.endsWith("/cancel")) {
  indicator.hidden = false;
  setTimeout(keepUp, 1000);
}
