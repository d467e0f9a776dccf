// The page's parts. Only the chosen firing is drawn, so the number of firings hardly matters.

const report = JSON.parse(byId("data").textContent);
const firingsOf = new Map(report.rules.map((rule) => [rule.name, []]));
for (const firing of report.firings) firingsOf.get(firing.rule).push(firing);

const COLUMNS = { rule: "name", fired: "fired", nodes: "change", declined: "declined", ms: "seconds" };
const MOST_FOUND = 25;
const view = { rule: null, sortKey: "fired", descending: true, lineage: null };

function showSummary() {
  const { before, after, verification } = report;
  const change = (a, b) => (a === b ? a : `${a} → ${b}`);
  const dialect = (side) => side.dialect + (side.opset ? ` opset ${side.opset}` : "");
  const run = [report.sources.join(", "), change(dialect(before), dialect(after)), `${report.seconds.toFixed(2)} s`];
  byId("run").textContent = run.join(" · ");

  const figures = {
    nodes: change(number(before.nodes), number(after.nodes)),
    constants: change(sizeInWords(before.constant_bytes), sizeInWords(after.constant_bytes)),
    firings: number(report.firings.length),
  };
  if (verification?.compared.length) {
    const largest = verification.largest_difference;
    figures.verified = largest ? `within ${largest.toExponential(1)}` : "identical";
  }
  const figure = ([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text));
  setContent(byId("figures"), Object.entries(figures).map(figure));

  const notes = [
    ...report.notes,
    ...(verification?.absorbed_rules ?? []).map((name) => `${name} changes its own values; other inputs may show it.`),
    ...(verification?.not_compared ?? []).map((reason) => `Not compared: ${reason}.`),
  ];
  setContent(byId("notes"), notes.map((note) => html("li", {}, note)));
}

function showOperators() {
  const [before, after] = [report.before, report.after].map((side) => new Map(Object.entries(side.operators)));
  const rows = [...new Set([...before.keys(), ...after.keys()])].map((op) => [op, before.get(op) ?? 0, after.get(op) ?? 0]);
  rows.sort(([, a, b], [, c, d]) => Math.abs(c - d) - Math.abs(a - b) || d - b);
  const most = rows.reduce((largest, [, a, b]) => Math.max(largest, a, b), 1);
  const bar = (side, count) => html("i", { class: side, style: `width: ${(100 * count) / most}%` });
  setContent(
    byId("operators"),
    rows.map(([op, old, now]) => [
      html("span", { title: op }, op),
      html("div", { class: "bars" }, bar("before", old), bar("after", now)),
      html("span", { class: "counts" }, html("span", { class: "faint" }, `${number(old)} → `), number(now)),
    ]),
  );
}

function badge(rule) {
  if (rule.built_in) return null;
  const good = rule.fired > 0 && rule.checked === rule.fired;
  const text = good ? "checked" : rule.checked ? "partly checked" : rule.fired ? "not checked" : "never fired";
  return html("span", { class: good ? "badge good" : "badge" }, text);
}

function showRules() {
  const { sortKey, descending } = view;
  const rules = report.rules
    .filter((rule) => rule.fired || rule.declined || !rule.built_in || byId("idle").checked)
    .map((rule) => ({ ...rule, change: rule.nodes_added - rule.nodes_removed }))
    .sort((a, b) => ((a[sortKey] > b[sortKey]) - (a[sortKey] < b[sortKey])) * (descending ? -1 : 1));

  function sortBy(key) {
    Object.assign(view, { sortKey: key, descending: key === sortKey ? !descending : !["name", "change"].includes(key) });
    showRules();
  }
  const heading = ([title, key]) =>
    html(
      "th",
      { "aria-sort": key === sortKey && (descending ? "descending" : "ascending"), click: () => sortBy(key) },
      html("button", {}, title),
    );
  const row = (rule) =>
    html(
      "tr",
      { "data-rule": rule.name, click: () => showRule(rule.name) },
      html("td", {}, html("button", {}, rule.name), badge(rule)),
      [
        number(rule.fired),
        rule.change.toLocaleString("en", { signDisplay: "exceptZero" }),
        rule.declined > 0 && number(rule.declined),
        (1000 * rule.seconds).toFixed(1),
      ].map((text) => html("td", {}, text)),
    );
  const head = html("thead", {}, html("tr", {}, Object.entries(COLUMNS).map(heading)));
  setContent(byId("rules"), html("table", {}, head, html("tbody", {}, rules.map(row))));
  markChosenRule();
}

function markChosenRule() {
  for (const row of byId("rules").querySelectorAll("tbody tr")) {
    row.classList.toggle("chosen", row.dataset.rule === view.rule);
  }
}

function highlighted(source) {
  const kinds = [null, "comment", "keyword", "operator"];
  const pieces = source.split(/(#.*)|(=>|\b(?:rule|where|let|if|for|in|and|or|not|const)\b)|\b([A-Z]\w*)/);
  return pieces.map((text, index) => text && html("span", { class: kinds[index % 4] ?? false }, text));
}

function showRule(name, index = 0) {
  const rule = report.rules.find((other) => other.name === name);
  const declines = report.declined.filter((decline) => decline.rule === name);
  view.rule = name;
  markChosenRule();
  setContent(
    byId("rule"),
    html(
      "div",
      { class: "heading" },
      html("h2", {}, name, badge(rule)),
      html("span", { class: "faint" }, rule.file ? `${rule.file}:${rule.line}` : "a step, written in Python"),
    ),
    rule.comment && html("p", { class: "faint" }, rule.comment),
    rule.source && html("pre", {}, highlighted(rule.source)),
    rule.fired ? firingViewer(firingsOf.get(name), index) : html("p", {}, "It never fired. “rewrite why” says why."),
    declines.length > 0 && declineList(declines),
  );
}

function firingViewer(firings, start) {
  const [place, verdict, sides] = [html("code"), html("p", { class: "faint" }), html("div", { class: "sides" })];
  const step = (label, text, by) =>
    html("button", { "aria-label": label, click: () => show(position.valueAsNumber - 1 + by) }, text);
  const [previous, next] = [step("previous firing", "←", -1), step("next firing", "→", 1)];
  const position = html("input", {
    type: "number",
    min: 1,
    max: firings.length,
    "aria-label": "firing",
    change: () => show(position.valueAsNumber - 1),
  });

  function show(wanted) {
    const index = Math.max(0, Math.min(Math.round(wanted) || 0, firings.length - 1));
    const firing = firings[index];
    position.value = index + 1;
    previous.disabled = index === 0;
    next.disabled = index === firings.length - 1;
    place.textContent = place.title = firing.place;
    verdict.textContent = firing.checked || firing.reason === "built in" ? "" : `Not checked: ${firing.reason}.`;
    setContent(sides, side("before", firing.removed, firing, 0), side("after", firing.added, firing, 1));
  }
  function side(name, uses, firing, slot) {
    const results = firing.replaced.map((pair) => pair[slot]);
    return html("figure", { class: name }, html("figcaption", {}, name), drawFragment(report, uses, results, search));
  }

  show(start);
  const total = html("span", { class: "faint" }, `of ${number(firings.length)}, at`);
  return [html("div", { class: "pager" }, previous, next, position, total, place), verdict, sides];
}

function declineList(declines) {
  const places = new Map(declines.map((decline) => [decline.reason, []]));
  for (const decline of declines) places.get(decline.reason).push(decline.place);
  const item = ([reason, names]) => html("li", {}, `${reason}: `, listed(names, 5, nodeLink));
  return [html("h3", {}, "Declined"), html("ul", { class: "declined" }, [...places].map(item))];
}

const link = (text, click) => html("button", { class: "link", click }, text);
const nodeLink = (name) => link(name, () => search(name));

function search(text) {
  byId("search").value = text;
  showFound();
}

function showFound() {
  const text = byId("search").value.trim();
  byId("found").hidden = !text;
  if (!text) return;
  view.lineage ??= new Lineage(report);
  const found = view.lineage.find(text);
  setContent(
    byId("found"),
    found.slice(0, MOST_FOUND).map(story),
    found.length === 0 && html("p", {}, "No node has such a name, before or after."),
    found.length > MOST_FOUND && html("p", { class: "faint" }, `and ${number(found.length - MOST_FOUND)} more`),
  );
  byId("found").scrollTop = 0;
}

function story(index) {
  const node = report.nodes[index];
  const [past, future] = [view.lineage.past(index), view.lineage.future(index)];
  const firingLink = (firing) => link(firing.rule, () => showRule(firing.rule, firingsOf.get(firing.rule).indexOf(firing)));
  const firstOfRule = (firing, place, firings) => firings.findIndex((other) => other.rule === firing.rule) === place;
  const rules = (trail) => listed(trail.firings.filter(firstOfRule), 6, firingLink);
  const nodes = (trail) => listed(trail.ends, 6, (end) => [`${report.nodes[end].op} `, nodeLink(report.nodes[end].name)]);

  let origin = "In the original model.";
  if (past.firings.length) origin = ["Made by ", rules(past), past.ends.length > 0 && [" from ", nodes(past)], "."];
  let fate = "In the result.";
  if (future.firings.length) {
    const end = future.ends.length ? ["It became ", nodes(future), "."] : standIn(future.firings.at(-1));
    fate = ["Rewritten by ", rules(future), ". ", end];
  }
  const title = html("h3", {}, `${node.op} `, html("code", {}, node.name));
  return html("article", {}, title, html("p", {}, origin), html("p", {}, fate));
}

// What took the place of the nodes that a firing removed without adding any.
function standIn(firing) {
  if (!firing.replaced.length) return "Nothing read it.";
  const value = report.values[firing.replaced[0][1]];
  if (value.constant) return `It went into the constant ${value.literal ?? typeOf(value)}.`;
  return ["The value ", nodeLink(value.name), " is read instead."];
}

showSummary();
showOperators();
showRules();
byId("idle").addEventListener("change", showRules);
byId("search").addEventListener("input", showFound);

// The user's own rules come first, and then the rule that removed the most nodes.
const interest = (rule) => [rule.fired > 0, !rule.built_in, rule.source !== null].reduce((sum, bit) => 2 * sum + bit);
const saving = (rule) => rule.nodes_removed - rule.nodes_added;
const [first] = [...report.rules].sort((a, b) => interest(b) - interest(a) || saving(b) - saving(a));
if (first) showRule(first.name);
