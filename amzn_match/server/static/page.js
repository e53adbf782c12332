// Everything from the catalogue reaches the page as textContent, so it stays text.
const MODES = ["lexical", "semantic", "hybrid"];
const PAUSE_MS = 60;
const element = (id) => document.getElementById(id);
let pending, timer;

function note(text, kind = "") {
  return Object.assign(document.createElement("li"), { textContent: text, className: `note ${kind}` });
}

function chip({ token, matches, weight }, largest) {
  const words = matches && matches !== token ? `${token} → ${matches}` : token;
  const span = Object.assign(document.createElement("span"), { textContent: `${words} ${weight.toFixed(2)}` });
  span.style.setProperty("--strength", 0.06 + (0.4 * Math.max(weight, 0)) / largest);
  return span;
}

function row(hit) {
  const item = element("hit").content.firstElementChild.cloneNode(true);
  item.classList.toggle("below", !hit.passes_cutoff);
  item.querySelector(".score").textContent = hit.score.toPrecision(3);
  item.querySelector(".title").textContent = hit.title;
  item.querySelector(".id").textContent = hit.product_id;
  const largest = Math.max(1, ...hit.tokens.map((token) => token.weight));
  item.querySelector(".tokens").append(...hit.tokens.map((token) => chip(token, largest)));
  return item;
}

function rows({ hits, cutoff }) {
  if (!hits.length) return [note("No results")];
  const line = cutoff === null ? [] : [note(`Cut-off: cosine ${cutoff.toFixed(2)}`, "cut")];
  const [kept, dropped] = [true, false].map((side) => hits.filter((hit) => hit.passes_cutoff === side));
  return [...kept.map(row), ...line, ...dropped.map(row)];
}

async function ask(parameters, mode, signal) {
  const token = element("token").value;
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`search?${parameters}&mode=${mode}&cutoff=false&explain=true`, { headers, signal });
  const answer = await response.json();
  if (response.status === 401) element("token").hidden = false;
  if (!response.ok) throw new Error(answer.error.message);
  return rows(answer);
}

async function update() {
  pending?.abort();
  const { signal } = (pending = new AbortController());
  const parameters = new URLSearchParams({ q: element("query").value, filter: element("filter").value.trim() });
  history.replaceState(null, "", `#${parameters}`);
  let columns = MODES.map(() => []), problem = "";
  try {
    if (parameters.get("q").trim()) columns = await Promise.all(MODES.map((mode) => ask(parameters, mode, signal)));
  } catch (error) {
    problem = error.message;
  }
  if (signal.aborted) return;
  element("problem").textContent = problem;
  MODES.forEach((mode, column) => element(mode).querySelector("ol").replaceChildren(...columns[column]));
}

element("form").addEventListener("submit", (event) => event.preventDefault());
element("form").addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(update, PAUSE_MS);
});
const shared = new URLSearchParams(location.hash.slice(1));
element("query").value = shared.get("q") ?? "";
element("filter").value = shared.get("filter") ?? "";
update();
