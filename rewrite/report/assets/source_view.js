// The text of a rule or a definition, in which each name of a definition is a link.

const KEYWORDS = "rule pattern define where let if else assume for in and or not const".split(" ");
const TOKENS = /(#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|=>|[\p{L}_][\p{L}\d_]*)/u;

function highlighted(token, definitions) {
  const as = (kind) => html("span", { class: kind }, token);
  if (/^[#"']/.test(token)) return as("comment");
  if (Object.hasOwn(definitions, token)) return link({ definition: definitions[token] }, token);
  if (token === "=>" || KEYWORDS.includes(token)) return as("keyword");
  return /^[A-Z]/.test(token) ? as("operator") : token;
}

function sourceView(entry, besideName) {
  const place = entry.file ? `${entry.file}:${entry.line}` : !isDiff && "a pass, written in Python";
  const text = entry.source?.split(TOKENS).map((token) => highlighted(token, entry.definitions));
  return [
    html("div", { class: "heading" }, heading(entry.name, besideName), faint(place)),
    entry.description && html("p", { class: "description" }, entry.description),
    text && html("pre", {}, text),
  ];
}
