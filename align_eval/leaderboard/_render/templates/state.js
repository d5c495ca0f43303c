// The data, and the state of the view, which lives in the URL's query alone.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (list, id) => list.find((each) => each.id === id);
const query = () => new URLSearchParams(location.search);

/** The indices of the picked models, in the order in which they were picked. */
function picked() {
  const places = query().getAll("pick").map((name) => data.models.findIndex((model) => model.name === name));
  return [...new Set(places)].filter((at) => at >= 0);
}

/** The URL with these changes. A value is a text, a list of texts, or null for none. */
function linkTo(changes) {
  const url = new URL(location.href);
  url.hash = "";
  for (const [name, value] of Object.entries(changes)) {
    url.searchParams.delete(name);
    for (const each of [value ?? []].flat()) url.searchParams.append(name, each);
  }
  return url.href;
}

function go(changes, { replace = false, state = null } = {}) {
  history[replace ? "replaceState" : "pushState"](state, "", linkTo(changes));
  draw();
}

/** A link that changes the view without loading the page again. */
function viewLink(attributes, changes, action, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    action();
  };
  return html("a", { ...attributes, href: `?${new URLSearchParams(changes)}`, onclick }, ...children);
}

async function unpacked({ packed }) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Texts among the children are appended as text, so no name is ever read as markup. */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const swatch = (at) => html("span", { class: "swatch", style: `background: ${data.models[at].colour}` });

/** One of `options`, kept in the query under `name`, and the menu that changes it. */
function choice(name, label, options, how = {}) {
  const chosen = byId(options, query().get(name)) ?? options[0];
  const onchange = (event) => go({ [name]: event.target.value, [`${name}.sort`]: null }, how);
  const entries = options.map((each) => html("option", { value: each.id, selected: each === chosen }, each.title));
  const menu = html("label", { class: "choice" }, `${label} `, html("select", { id: `${name}-menu`, onchange }, entries));
  return [chosen, options.length > 1 ? menu : html("h3", {}, chosen.title)];
}
