"use strict";

// Names come from strangers' files, so the page is built of elements and text nodes, never of markup.

function fill(parent, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") parent.addEventListener(name, value);
    else if (value !== false) parent.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) parent.append(child);
  return parent;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const byId = (id) => document.getElementById(id);

function setContent(parent, ...children) {
  parent.replaceChildren();
  fill(parent, {}, children);
}

const number = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

function sizeInWords(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KB", "MB", "GB"][power]}`;
}

const typeOf = (value) => `${value.type ?? "?"}[${value.shape?.join(", ") ?? "..."}]`;
const faint = (...children) => html("span", { class: "faint" }, children);

// The first few items, and a button that shows more of them. They are between commas, unless `tag` wraps each.
function listed(items, most, render, tag = null) {
  const part = (from, to) => [
    items.slice(from, to).map((item, index) => (tag ? html(tag, {}, render(item)) : [from + index ? ", " : "", render(item)])),
    items.length > to && opener(to),
  ];
  function opener(from) {
    const holder = html(tag ?? "span", {}, " ", html("button", { class: "link", click: open }, `and ${number(items.length - from)} more`));
    function open() {
      const more = fill(document.createDocumentFragment(), {}, part(from, from + 200));
      const first = more.querySelector("a, button");
      holder.replaceWith(more);
      first?.focus({ preventScroll: true });
    }
    return holder;
  }
  return part(0, most);
}

// The function's result, which is computed when it is first asked for.
function lazily(compute) {
  let result;
  return () => (result ??= compute());
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
  return groups;
}
