// The tables of rules and of operators, beside the view.

const signed = (n) => n.toLocaleString("en", { signDisplay: "exceptZero" });

// Each column has its title, the field of a rule that it sorts by, and how it shows the rule.
const NAME = { key: "name", ascends: true, show: (rule) => [breakableLink(rule.name), badge(rule)] };
const FIRED = { key: "fired", show: (rule) => number(rule.fired) };
const NODES = { key: "change", ascends: true, show: (rule) => signed(rule.change) };
const DECLINED = { key: "declined", show: (rule) => rule.declined > 0 && number(rule.declined) };
const TIME = { key: "seconds", show: (rule) => (1000 * rule.seconds).toFixed(1) };
const COLUMNS = isDiff
  ? { difference: NAME, places: FIRED, nodes: NODES }
  : { rule: NAME, fired: FIRED, nodes: NODES, declined: DECLINED, ms: TIME };

// A link to a rule, whose name may wrap after each underscore.
function breakableLink(name) {
  const words = name.split(/(?<=_)/).map((word) => [word, html("wbr")]);
  return link({ rule: name }, words);
}

// `sort` is a column's key, after a minus if it descends. The user's own rules come first.
function showRules({ sort = "-fired", idle }) {
  const [key, sign] = sort.startsWith("-") ? [sort.slice(1), -1] : [sort, 1];
  const compare = (a, b) => (a[key] > b[key]) - (a[key] < b[key]);
  const rules = report.rules
    .filter((rule) => rule.fired || rule.declined || !rule.built_in || idle)
    .map((rule) => ({ ...rule, change: rule.nodes_added - rule.nodes_removed }))
    .sort((a, b) => a.built_in - b.built_in || sign * compare(a, b));

  function columnHeading([title, column]) {
    const isSorted = column.key === key;
    const willDescend = isSorted ? sign > 0 : !column.ascends;
    const click = () => go({ ...current(), sort: `${willDescend ? "-" : ""}${column.key}` });
    const button = html("button", { "data-key": `sort-${column.key}`, click }, title);
    return html("th", { "aria-sort": isSorted && (sign < 0 ? "descending" : "ascending") }, button);
  }
  function row(rule) {
    const click = (event) => event.target.closest("a") || go({ rule: rule.name });
    const contents = Object.values(COLUMNS).map((column) => column.show(rule));
    return html("tr", { "data-rule": rule.name, click }, cells(...contents));
  }
  const head = html("thead", {}, html("tr", {}, Object.entries(COLUMNS).map(columnHeading)));
  setContent(byId("rules"), html("table", {}, head, html("tbody", {}, rules.map(row))));
  byId("rules-title").textContent = isDiff ? "Differences" : "Rules";
  byId("idle-label").hidden = isDiff;
  byId("idle").checked = Boolean(idle);
}

function markRule(name) {
  for (const row of byId("rules").querySelectorAll("tbody tr")) {
    row.classList.toggle("chosen", row.dataset.rule === name);
  }
}

// The operators whose counts changed most come first.
function showOperators() {
  const [before, after] = SIDES.map((side) => new Map(Object.entries(report[side].operators)));
  const operators = distinct([...before.keys(), ...after.keys()]);
  const rows = operators.map((op) => ({ op, old: before.get(op) ?? 0, now: after.get(op) ?? 0 }));
  rows.sort((a, b) => Math.abs(b.now - b.old) - Math.abs(a.now - a.old) || b.now - a.now);

  const most = Math.max(1, ...before.values(), ...after.values());
  const bar = (side, count) => html("i", { class: side, style: `width: ${(100 * count) / most}%` });
  const row = ({ op, old, now }) => [
    link({ search: op }, op),
    html("div", { class: "bars" }, bar("before", old), bar("after", now)),
    html("span", { class: "counts" }, faint(`${number(old)} → `), number(now)),
  ];
  const legend = SIDES.map((side) => [html("i", { class: side }), SIDE_NAMES[side]]);
  setContent(byId("legend"), legend);
  setContent(byId("operators"), rows.map(row));
}
