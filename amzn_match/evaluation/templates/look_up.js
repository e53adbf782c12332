// The look-up of single queries. Queries and titles are set as text, so they stay text.
const STEP = 20;
const element = (id) => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat());
  return node;
};

async function unpack() {
  const bytes = Uint8Array.from(atob(element("packed").textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

unpack().then(({ systems, slices, queries: rows, titles }) => {
  const queries = rows.map(([text, lines, mask, hasResults, scores, lists]) => ({
    text, lines, mask, hasResults, scores, lists, lower: text.toLowerCase(),
    gain: scores[1] === null ? 0 : scores[0] - scores[1],
  }));
  const orders = {
    loss: (a, b) => a.gain * a.lines - b.gain * b.lines,
    win: (a, b) => b.gain * b.lines - a.gain * a.lines,
    lines: (a, b) => b.lines - a.lines,
  };
  let count = STEP;

  function details([shown, relevant]) {
    const list = (own) => own === null ? "Not in the run." : !own.length ? "No results."
      : make("ol", {}, own.map(([title, isRight]) => make("li", { className: isRight ? "chosen" : "" }, titles[title])));
    const row = (cell, first, others) => make("tr", {}, [first, ...others].map((text) => make(cell, {}, `${text}`)));
    return [
      make("div", { className: "columns" }, shown.map((own, at) => make("div", {}, make("b", {}, systems[at]), make("div", {}, list(own))))),
      make("table", {}, row("th", "The right products' ranks", systems), relevant.map(([title, ...ranks]) => row("td", titles[title], ranks.map((rank) => rank || "–")))),
    ];
  }

  function entry({ text, lines, scores, lists }) {
    const figures = systems.map((system, at) => `${system} ${scores[at]?.toFixed(2) ?? "–"}`).join(" · ");
    const head = make("summary", {}, make("b", {}, text), make("small", {}, ` ${figures}${lines > 1 ? ` · ${lines} times` : ""}`));
    return make("details", {}, head, lists ? details(lists) : "Its lists did not fit into this file. report_queries.csv has its ranks.");
  }

  function show() {
    const typed = element("find").value.trim().toLowerCase(), slice = element("slice").value;
    const isInSlice = (query) => !slice || (slice === "no results" ? !query.hasResults : query.mask >> slices.indexOf(slice) & 1);
    const found = queries.filter((query) => query.lower.includes(typed) && isInSlice(query));
    found.sort((a, b) => (b.lower === typed) - (a.lower === typed) || orders[element("order").value](a, b));
    element("found").textContent = `${found.length.toLocaleString("en")} of ${queries.length.toLocaleString("en")} queries`;
    element("queries").replaceChildren(...found.slice(0, count).map(entry));
    element("more").hidden = found.length <= count;
  }

  element("choices").oninput = () => { count = STEP; show(); };
  element("more").onclick = () => { count += STEP; show(); };
  for (const link of document.querySelectorAll("[data-slice]")) {
    link.onclick = () => { element("slice").value = link.dataset.slice; element("find").value = ""; show(); };
  }
  show();
});
