// One rule: its source, its firings one at a time, and where it was declined or came near.

const hasMatched = (rule) => rule.misses?.some((miss) => miss.reasons.some((reason) => reason.matched));

function badge(rule) {
  const idle = rule.declined ? "declined" : hasMatched(rule) ? "never fired" : "never matched";
  if (rule.built_in) return !rule.fired && rule.source && html("span", { class: "badge" }, idle);
  const good = rule.fired > 0 && rule.checked === rule.fired;
  const text = good ? "checked" : rule.checked ? "partly checked" : rule.fired ? "not checked" : idle;
  return html("span", { class: good ? "badge good" : "badge" }, text);
}

// The head of a rule or a definition. Each name of a definition in its source is a link.
function sourceView(entry, ...besideName) {
  const kinds = [null, "comment", "keyword", "name"];
  const words = /(#.*|"[^"\n]*")|(=>|\b(?:rule|pattern|define|where|let|if|else|assume|for|in|and|or|not|const)\b)|([\p{L}_][\p{L}\d_]*)/u;
  function piece(text, index) {
    const kind = kinds[index % kinds.length];
    if (kind === "name" && Object.hasOwn(entry.definitions, text)) return link({ definition: entry.definitions[text] }, text);
    return text && html("span", { class: kind === "name" ? /^[A-Z]/.test(text) && "operator" : (kind ?? false) }, text);
  }
  const place = entry.file ? `${entry.file}:${entry.line}` : !isDiff && "a pass, written in Python";
  return [
    html("div", { class: "heading" }, heading(entry.name, besideName), faint(place)),
    entry.description && html("p", { class: "description" }, entry.description),
    entry.source && html("pre", {}, entry.source.split(words).map(piece)),
  ];
}

function ruleView(rule, settings) {
  const declines = report.declined.filter((decline) => decline.rule === rule.name);
  const places = (entries) => listed(entries, 4, placeLink);
  const decline = ([reason, entries]) => [`${reason}, at `, places(entries)];
  const reason = (entry) => [`${entry.reason}, at `, places(entry.places)];
  const miss = ({ file, line, quote: [before, piece, after], reasons }) => [
    html("pre", {}, html("span", { class: "comment" }, `${file}:${line}\n`), before, html("mark", {}, piece), after),
    html("ul", { class: "reasons" }, listed(reasons, 3, reason, "li")),
  ];
  const misses = rule.misses ?? [];
  return [
    sourceView(rule, badge(rule)),
    rule.fired ? pager(firingsOf.get(rule.name), +settings.firing) : html("p", { class: "verdict" }, whyIdle(rule)),
    declines.length > 0 && [
      html("h3", {}, "It matched here, and was declined"),
      html("ul", { class: "reasons declined" }, listed([...grouped(declines, (entry) => entry.reason)], 5, decline, "li")),
    ],
    misses.length > 0 && [
      html("h3", {}, rule.built_in ? "Its nearest misses in the result" : "Its nearest misses"),
      html("div", { class: "misses" }, listed(misses, 4, miss, "div")),
    ],
  ];
}

function whyIdle(rule) {
  if (rule.declined) return "It never fired: each match was declined.";
  if (!rule.source) return "It found nothing to do.";
  if (!rule.misses) return ["It never matched. ", html("code", {}, `rewrite why ${rule.name}`), " says why."];
  if (hasMatched(rule)) return "It never fired, though it matched.";
  return rule.misses.length ? "It never matched." : `It never matched: no node of the ${rule.built_in ? "result" : "model"} is one at which it starts.`;
}

function pager(firings, wanted) {
  const place = Math.max(1, Math.min(Math.round(wanted) || 1, firings.length));
  const firing = firings[place - 1];
  const turnTo = (next) => next >= 1 && next <= firings.length && go({ rule: firing.rule, firing: next });
  const step = (label, text, next) =>
    html("button", { "aria-label": label, "data-key": label, "aria-disabled": `${next < 1 || next > firings.length}`, click: () => turnTo(next) }, text);
  const position = html("input", { type: "number", min: 1, max: firings.length, value: place, "aria-label": "firing", "data-key": "firing", change: () => turnTo(position.valueAsNumber) });
  return [
    html("div", { class: "controls" }, step("previous", "←", place - 1), step("next", "→", place + 1), position, faint(`of ${number(firings.length)}, at`), html("code", {}, firing.place)),
    !firing.checked && firing.reason !== "built in" && html("p", { class: "faint" }, `Not checked: ${firing.reason}.`),
    drawFiring(firing),
  ];
}

function drawFiring(firing) {
  function half(side, change, slot) {
    const uses = firing[change];
    const drawing = drawGraph(uses.slice(0, MOST_NODES), firing.replaced.map((pair) => pair[slot]), { side, classOf: () => change });
    const figure = viewport(drawing, side, SIDE_NAMES[side]);
    const rest = uses.slice(MOST_NODES).map((use) => use.node);
    return fill(figure, {}, [rest.length > 0 && html("p", {}, "Not drawn: ", listed(rest, 1, (node) => nodeLink(node, side)))]);
  }
  return html("div", { class: "sides" }, half("before", "removed", 0), half("after", "added", 1));
}
