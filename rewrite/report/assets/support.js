// Small helpers for numbers, text and collections.

const number = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

// The texts that are not empty or false, with a separator between them.
const joined = (texts, separator) => texts.filter(Boolean).join(separator);

function sizeInWords(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KB", "MB", "GB"][power]}`;
}

// The function's result, which is computed when it is first asked for.
function lazily(compute) {
  let result;
  return () => (result ??= compute());
}

function append(groups, key, item) {
  if (!groups.has(key)) groups.set(key, []);
  groups.get(key).push(item);
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) append(groups, keyOf(item), item);
  return groups;
}

const distinct = (items) => [...new Set(items)];
