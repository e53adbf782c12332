// The address's fragment holds the whole search, so links, Back and reloading all just show it.
import { button, card, label, make, rangeFacet, text, valueFacet } from "./views.js";

const PAGE_SIZE = 24, PAUSE_MS = 80, TIMEOUT_MS = 8000, FACETS_SHOWN = 7;
const USUAL_FACETS = ["price", "in_stock", "category", "brand", "size", "color"];
const element = (id) => document.getElementById(id);
const state = () => new URLSearchParams(location.hash.slice(1));
let pending, timer, fields, isTyping, mayExplain = true;
const addedFacets = [];

async function ask(path, parameters, signal) {
  const token = element("token").value.trim();
  if (/[^ -~]/.test(token)) throw new Error("That token has characters that no token has.");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response, answer;
  try {
    response = await fetch(`${path}?${parameters}`, { headers, signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]) });
    answer = await response.json();
  } catch (error) {
    const cause = error.name === "TimeoutError" ? "The server is not answering." : response ? `The server answered ${response.status}.` : "The server cannot be reached. Is it running?";
    throw new Error(`${cause} Press Enter to try again.`);
  }
  if (response.status === 401) {
    element("token").hidden = false;
    throw new Error(token ? "That token is wrong." : "This server needs its token. Enter it above.");
  }
  if (!response.ok) throw Object.assign(new Error(answer.error.message), { status: response.status });
  return answer;
}

// Goes to the search with these parameters changed. A run of keystrokes is one step of history.
function go(changes, byTyping = false) {
  const next = state();
  for (const [name, values] of Object.entries({ offset: "", ...changes })) {
    next.delete(name);
    for (const value of [values].flat().filter(Boolean)) next.append(name, value);
  }
  const isSame = `${next}` === `${state()}`;
  history[isSame || (byTyping && isTyping) ? "replaceState" : "pushState"](null, "", `#${next}`);
  isTyping = byTyping;
  update();
}

function replaceFilter(old, filter) {
  go({ filter: [...state().getAll("filter").filter((each) => each !== old), filter] });
}

function facetNames(filters) {
  const isTelling = (name) => Object.values(fields[name].values ?? {}).filter((count) => count > 1).length > 1;
  const usual = [...USUAL_FACETS.filter((name) => name in fields), ...Object.keys(fields).filter(isTelling)];
  const filtered = filters.map((filter) => filter.split(/[!<>=]/)[0]).filter((name) => name in fields);
  return [...new Set([...[...new Set(usual)].slice(0, FACETS_SHOWN), ...addedFacets, ...filtered])];
}

function showFacets(answer, names, filters) {
  const toggle = (filter) => replaceFilter(filter, filters.includes(filter) ? "" : filter);
  const facets = names.map((name) => fields[name].kind === "number"
    ? rangeFacet(name, answer.bounds[name], filters, replaceFilter)
    : valueFacet(name, answer.facets[name], filters, toggle));
  const others = Object.keys(fields).filter((name) => !names.includes(name)).map((name) => new Option(label(name), name));
  const onchange = ({ target }) => { addedFacets.push(target.value); update(); };
  const more = others.length > 0 && make("select", { ariaLabel: "More filters", onchange }, new Option("More filters", ""), others);
  const focused = document.activeElement.id;
  element("facets").replaceChildren(...[...facets, more].filter(Boolean));
  element(focused)?.focus();
}

function notices(answer, asked) {
  const asTyped = button(`Search for “${asked.get("q")}” as typed`, () => go({ as_typed: "true" }), "link");
  const changes = [
    answer.corrected_query && `Showing results for “${answer.corrected_query}”. `,
    answer.inferred_filters.length > 0 && `The query asks for ${answer.inferred_filters.join(" and ")}. `,
  ].filter(Boolean);
  const remedy = asked.has("filter") ? "Try fewer filters." : "If it should, add a synonym or a pin to the rules.";
  return [
    changes.length > 0 && make("p", {}, changes, asTyped),
    answer.redirect && text("p", "", `Shoppers are sent to ${answer.redirect}.`),
    ...(answer.rules ?? []).map((rule) => text("p", "", `Rule on ${rule}`)),
    !answer.total && text("p", "", `Nothing matched. ${remedy}`),
  ].filter(Boolean);
}

function pager(total, offset) {
  if (total <= PAGE_SIZE && !offset) return [];
  const step = (name, to, disabled) => Object.assign(button(name, () => { go({ offset: Math.max(to, 0) }); scrollTo(0, 0); }), { disabled });
  const place = `Page ${Math.floor(offset / PAGE_SIZE) + 1} of ${Math.ceil(total / PAGE_SIZE).toLocaleString("en")}`;
  return [step("Previous", offset - PAGE_SIZE, !offset), place, step("Next", offset + PAGE_SIZE, offset + PAGE_SIZE >= total)];
}

function show(answer, asked, names) {
  const details = ["brand", "color", "size"].filter((name) => name in fields);
  const sortable = names.filter((name) => fields[name].kind === "number");
  const orders = sortable.flatMap((name) => [new Option(`${label(name)}, low to high`, `${name}:asc`), new Option(`${label(name)}, high to low`, `${name}:desc`)]);
  element("sort").replaceChildren(new Option("Best first", ""), ...orders);
  element("sort").value = asked.get("sort") ?? "";
  element("total").textContent = `${answer.total.toLocaleString("en")} result${answer.total === 1 ? "" : "s"}`;
  element("notices").replaceChildren(...notices(answer, asked));
  element("hits").replaceChildren(...answer.hits.map((hit) => card(hit, asked.get("mode"), details)));
  element("pages").replaceChildren(...pager(answer.total, Number(asked.get("offset"))));
  showFacets(answer, names, asked.getAll("filter"));
}

async function search(asked, names, signal) {
  const facets = names.filter((name) => name !== "price"); // Its bounds come unasked.
  const own = new URLSearchParams({ k: PAGE_SIZE, facets, multi_select: true, highlight: true, log: false, explain: mayExplain });
  try {
    return await ask("search", `${asked}&${own}`, signal);
  } catch (error) {
    if (error.status !== 403 || !mayExplain) throw error;
    mayExplain = false; // The search key may search, but not ask why.
    return search(asked, names, signal);
  }
}

async function update() {
  pending?.abort();
  const { signal } = (pending = new AbortController());
  const asked = state(), main = document.querySelector("main");
  asked.delete("filter", "");
  const filters = asked.getAll("filter");
  if (!isTyping) element("query").value = asked.get("q") ?? "";
  element("mode").value = asked.get("mode") ?? "";
  element("chips").replaceChildren(...filters.map((filter) => button(`${filter} ×`, () => replaceFilter(filter, ""))));
  main.ariaBusy = true;
  let problem = "";
  try {
    fields ??= (await ask("filters", "", signal)).filters;
    const names = facetNames(filters);
    show(await search(asked, names, signal), asked, names);
  } catch (error) {
    if (signal.aborted) return;
    problem = error.message;
    fields = undefined; // A new index may have other ones.
    for (const id of ["total", "notices", "hits", "pages", "facets"]) element(id).replaceChildren();
  }
  main.ariaBusy = false;
  element("problem").textContent = problem;
  if (!problem) showExtras(asked.get("q") ?? "", signal).catch(() => {}); // The results stand without them.
}

async function showExtras(q, signal) {
  const { suggestions } = isTyping ? await ask("suggest", new URLSearchParams({ q }), signal) : { suggestions: [] };
  element("suggestions").replaceChildren(...suggestions.map((each) => new Option(each)));
  if (mayExplain) element("problem").textContent = (await ask("status", "", signal)).problems.join(" ");
}

function searchTyped(byTyping) {
  clearTimeout(timer);
  go({ q: element("query").value, as_typed: "" }, byTyping);
}

element("query").oninput = () => {
  clearTimeout(timer);
  timer = setTimeout(searchTyped, PAUSE_MS, true);
};
element("form").onsubmit = (event) => {
  event.preventDefault();
  mayExplain = true;
  searchTyped(isTyping);
  isTyping = false;
};
for (const name of ["sort", "mode"]) element(name).onchange = ({ target }) => go({ [name]: target.value });
element("why").onchange = ({ target }) => element("hits").classList.toggle("why", target.checked);
element("refine").open = matchMedia("(min-width: 701px)").matches;
window.onhashchange = () => {
  clearTimeout(timer);
  isTyping = false;
  update();
};
update();
