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

// The first few items between commas, and how many are left out.
function listed(items, most, render) {
  const shown = items.slice(0, most).map((item, index) => [index ? ", " : "", render(item)]);
  return [shown, items.length > most && ` and ${number(items.length - most)} more`];
}
