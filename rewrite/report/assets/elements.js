"use strict";

// Names come from strangers' files, so the page is built of elements and text nodes, never of markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const BATCH = 200; // how many items "and N more" opens at a time

// An attribute that is a function listens to the event of its name. False attributes and children are left out.
function fill(parent, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") parent.addEventListener(name, value);
    else if (value !== false) parent.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) parent.append(child);
  return parent;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

const byId = (id) => document.getElementById(id);
const faint = (...children) => html("span", { class: "faint" }, children);
const code = (text) => html("code", {}, text);
const paragraph = (...children) => html("p", {}, children);
const heading = (...children) => html("h2", { tabindex: -1 }, children);
const cells = (...contents) => contents.map((content) => html("td", {}, content));

function setContent(parent, ...children) {
  parent.replaceChildren();
  fill(parent, {}, children);
}

// The first few items, and a button that shows more of them. They are between commas, unless `tag` wraps each.
function listed(items, most, render, tag = null) {
  function part(from, to) {
    const entry = (item, index) => (tag ? html(tag, {}, render(item)) : [from + index > 0 && ", ", render(item)]);
    return [items.slice(from, to).map(entry), items.length > to && opener(to)];
  }
  function opener(from) {
    const button = html("button", { class: "link", click: open }, `and ${number(items.length - from)} more`);
    const holder = html(tag ?? "span", {}, tag === "tr" ? html("td", { colspan: 3 }, button) : [" ", button]);
    function open() {
      const more = fill(document.createDocumentFragment(), {}, part(from, from + BATCH));
      const first = more.firstElementChild;
      const focus = first.matches("a") ? first : (first.querySelector("a") ?? fill(first, { tabindex: -1 }));
      holder.replaceWith(more);
      focus.focus({ preventScroll: true });
    }
    return holder;
  }
  return part(0, most);
}
