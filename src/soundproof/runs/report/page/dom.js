// Everything on the page is built here, from text nodes. No string is ever parsed as markup.

const SVG = "http://www.w3.org/2000/svg";
const MATHML = "http://www.w3.org/1998/Math/MathML";
const HTML = "http://www.w3.org/1999/xhtml";

const byId = (id) => document.getElementById(id);
const readData = (name) => JSON.parse(byId(`data-${name}`).textContent);
const report = readData("overview");
const paired = report.runs.length > 1;

const present = (value) => value !== null && value !== undefined && value !== false;

/** An attribute whose value is a function is a listener. Absent attributes and children are passed over. */
function make(namespace, tag, attributes, children) {
  const node = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (present(value)) node.setAttribute(name, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity).filter(present)) node.append(child);
  return node;
}

const el = (tag, attributes = {}, ...children) => make(HTML, tag, attributes, children);
const svg = (tag, attributes = {}, ...children) => make(SVG, tag, attributes, children);
const button = (attributes, ...children) => el("button", { type: "button", ...attributes }, children);
const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);
const muted = (text) => el("p", { class: "muted" }, text);
const dot = (run) => paired && el("span", { class: `dot run-${run}`, "aria-hidden": "true" });
const letter = (run) => (paired ? `${"AB"[run]} ` : "");

/** Typeset prose: text, or [tag, attributes, ...children] from the allow-lists of prose.py and mathml.py. */
function fromTree(tree, namespace = HTML) {
  if (typeof tree === "string") return tree;
  const [tag, attributes, ...children] = tree;
  const inner = tag === "math" ? MATHML : namespace;
  return make(inner, tag, attributes, children.map((child) => fromTree(child, inner)));
}

const count = (value) => value.toLocaleString("en-US");
const fixed = (value) => (present(value) ? value.toFixed(3) : "–");
const signed = (value) => (present(value) ? (value > 0 ? "+" : "") + fixed(value) : "–");
const sum = (values) => values.reduce((total, value) => total + value, 0);

function percent(share) {
  if (!present(share)) return "–";
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share < 1 && share >= 0.9995 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

/** Marks one of a group's buttons as chosen. */
function press(group, chosen) {
  for (const each of group.querySelectorAll("button")) each.setAttribute("aria-pressed", each === chosen);
}
