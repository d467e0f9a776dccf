// The parts of the page around the view: the header, and the tables of rules and operators.

const COLUMNS = isDiff
  ? { difference: "name", places: "fired", nodes: "change" }
  : { rule: "name", fired: "fired", nodes: "change", declined: "declined", ms: "seconds" };

function showSummary() {
  const { before, after, verification } = report;
  const change = (a, b) => (a === b ? a : `${a} → ${b}`);
  const dialect = (side) => side.dialect + (side.opset ? ` opset ${side.opset}` : "");
  document.title = byId("title").textContent = report.model ?? "A model";
  const run = [isDiff ? "rewrite diff" : "rewrite", report.sources.join(", "), change(dialect(before), dialect(after))];
  byId("run").textContent = [...run, !isDiff && `${report.seconds.toFixed(2)} s`].filter(Boolean).join(" · ");

  const figures = {
    nodes: change(number(before.nodes), number(after.nodes)),
    constants: change(sizeInWords(before.constant_bytes), sizeInWords(after.constant_bytes)),
    [isDiff ? "differences" : "firings"]: number(report.firings.length),
    ...(isDiff ? {} : comparison(verification)),
  };
  setContent(byId("figures"), Object.entries(figures).map(([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text))));

  const kept = ({ reason, nodes: named }) => [`In float32, as ${reason}: `, listed(named, 3, ({ name }) => link({ search: name }, name))];
  const notes = [
    ...report.notes,
    ...(report.precision?.float32 ?? []).map(kept),
    ...(verification?.absorbed_rules ?? []).map((name) => `${name} changes its own values; other inputs may show it.`),
    ...(verification?.not_compared ?? []).map((reason) => `Not compared: ${reason}.`),
  ];
  setContent(byId("notes"), listed(notes, 6, (note) => note, "li"));
  setContent(byId("error"), report.error !== null && [html("b", {}, "The run failed, and wrote no model."), html("pre", {}, report.error)]);
  byId("rules-title").textContent = isDiff ? "Differences" : "Rules";
  byId("idle-label").hidden = isDiff;
}

// Only a run that compared every output is called verified.
function comparison(verification) {
  if (!verification?.compared.length) return { outputs: "not compared" };
  const largest = verification.largest_difference;
  const compared = new Set(verification.compared.map((name) => name.replace(/\[[^\]]*\]$/, "")).concat(verification.compared));
  const isWhole = report.after.outputs.every((value) => compared.has(values[value].name)) && report.before.dialect === report.after.dialect;
  return { [isWhole ? "verified" : "compared in part"]: largest ? `within ${largest.toExponential(1)}` : "identical" };
}

function showOperators() {
  const [before, after] = [report.before, report.after].map((side) => new Map(Object.entries(side.operators)));
  const rows = [...new Set([...before.keys(), ...after.keys()])].map((op) => [op, before.get(op) ?? 0, after.get(op) ?? 0]);
  rows.sort(([, a, b], [, c, d]) => Math.abs(c - d) - Math.abs(a - b) || d - b);
  const most = rows.reduce((largest, [, a, b]) => Math.max(largest, a, b), 1);
  const bar = (side, count) => html("i", { class: side, style: `width: ${(100 * count) / most}%` });
  setContent(byId("legend"), ["before", "after"].map((side) => [html("i", { class: side }), SIDE_NAMES[side]]));
  setContent(
    byId("operators"),
    rows.map(([op, old, now]) => [
      link({ search: op }, op),
      html("div", { class: "bars" }, bar("before", old), bar("after", now)),
      html("span", { class: "counts" }, faint(`${number(old)} → `), number(now)),
    ]),
  );
}

// `sort` is a column's key, after a minus if it descends.
function showRules({ sort = "-fired", idle }) {
  const [key, sign] = sort.startsWith("-") ? [sort.slice(1), -1] : [sort, 1];
  const rules = report.rules
    .filter((rule) => rule.fired || rule.declined || !rule.built_in || idle)
    .map((rule) => ({ ...rule, change: rule.nodes_added - rule.nodes_removed }))
    .sort((a, b) => a.built_in - b.built_in || sign * ((a[key] > b[key]) - (a[key] < b[key])));

  function columnHeading([title, own]) {
    const descends = own === key ? sign > 0 : !["name", "change"].includes(own);
    const button = html("button", { "data-key": `sort-${own}`, click: () => go({ ...current(), sort: descends ? `-${own}` : own }) }, title);
    return html("th", { "aria-sort": own === key && (sign < 0 ? "descending" : "ascending") }, button);
  }
  function row(rule) {
    const change = rule.change.toLocaleString("en", { signDisplay: "exceptZero" });
    const figures = [number(rule.fired), change, rule.declined > 0 && number(rule.declined), (1000 * rule.seconds).toFixed(1)];
    return html(
      "tr",
      { "data-rule": rule.name, click: (event) => event.target.closest("a") || go({ rule: rule.name }) },
      html("td", {}, link({ rule: rule.name }, rule.name.split(/(?<=_)/).map((word) => [word, html("wbr")])), badge(rule)),
      figures.slice(0, Object.keys(COLUMNS).length - 1).map((text) => html("td", {}, text)),
    );
  }
  const head = html("thead", {}, html("tr", {}, Object.entries(COLUMNS).map(columnHeading)));
  setContent(byId("rules"), html("table", {}, head, html("tbody", {}, rules.map(row))));
  byId("idle").checked = Boolean(idle);
}
