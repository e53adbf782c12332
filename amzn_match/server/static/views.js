// Builds the page's parts. Everything from the catalogue is set as textContent, so it stays text.
const SCORES = { lexical: "BM25", semantic: "Cosine" };

export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const text = (tag, className, textContent) => make(tag, { className, textContent });
export const button = (textContent, onclick, className = "") => make("button", { textContent, onclick, className });
export const label = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

function title(hit) {
  // A parsed document runs nothing, and only its text is taken.
  const parts = new DOMParser().parseFromString(hit.highlighted_title, "text/html").body.childNodes;
  const nodes = [...parts].map((part) => (part.nodeName === "MARK" ? text("mark", "", part.textContent) : part.textContent));
  const hasPage = /^https?:\/\//i.test(hit.fields.url ?? "");
  return make(hasPage ? "a" : "span", hasPage ? { className: "title", href: hit.fields.url } : { className: "title" }, nodes);
}

function score(hit, mode) {
  if (mode) return `${SCORES[mode]} ${hit.score.toFixed(2)}`;
  const share = 100 * hit.score;
  // A pin or a part number adds to the score, which is then no chance any more.
  return hit.reasons?.some((reason) => !reason.startsWith("For this query")) || !share || share > 100 ? "" : `${share.toPrecision(2)}% chance`;
}

export function card(hit, mode, shownFields) {
  const { image, price, currency, in_stock } = hit.fields;
  const details = shownFields.map((name) => hit.fields[name]).filter((value) => typeof value === "string");
  const words = ({ token, matches, weight }) => `${matches && matches !== token ? `${token} → ${matches}` : token} ${weight.toFixed(2)}`;
  return make("li", {},
    image && make("img", { src: image, alt: "", loading: "lazy" }),
    make("div", {}, title(hit)),
    make("div", {},
      price !== undefined && text("span", "price", `${price.toFixed(2)} ${currency ?? ""} `),
      in_stock === false && text("span", "sold-out", "Sold out")),
    text("div", "id", [hit.product_id, ...details].join(" · ")),
    (hit.reasons ?? []).map((reason) => text("span", "reason", reason)),
    make("div", { className: "words" }, text("div", "id", score(hit, mode)), (hit.tokens ?? []).map((each) => text("span", "token", words(each)))));
}

export function valueFacet(name, counts, filters, toggle) {
  const rows = Object.entries(counts).sort((a, b) => b[1] - a[1]).map(([value, count]) => {
    const filter = `${name}=${value.replaceAll(",", "\\,")}`;
    const box = make("input", { type: "checkbox", id: filter, checked: filters.includes(filter), onchange: () => toggle(filter) });
    const shown = name === "in_stock" ? { true: "Yes", false: "No" }[value] : value;
    return make("label", {}, box, shown, text("span", "count", count.toLocaleString("en")));
  });
  return rows.length > 0 && make("fieldset", { name }, text("legend", "", label(name)), rows);
}

export function rangeFacet(name, bounds, filters, replace) {
  const ends = [[">=", "min", "from"], ["<=", "max", "to"]].map(([sign, end, word]) => {
    const old = filters.find((filter) => filter.startsWith(name + sign));
    const onchange = ({ target }) => replace(old, target.value && name + sign + target.value);
    const value = old?.slice(name.length + sign.length) ?? "";
    return make("input", { type: "number", id: name + sign, step: "any", value, placeholder: bounds?.[end] ?? "", ariaLabel: `${label(name)} ${word}`, onchange });
  });
  return make("fieldset", { name }, text("legend", "", label(name)), ends);
}
