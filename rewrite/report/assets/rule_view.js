// One rule: its source, its firings, and where it was declined or came near.

function statusOf(rule) {
  if (!rule.fired) return rule.declined ? "declined" : rule.never_matched ? "never matched" : "never fired";
  return rule.checked === rule.fired ? "checked" : rule.checked ? "partly checked" : "not checked";
}

// A built-in rule is checked by its examples, so it has a badge only if it did not fire.
function badge(rule) {
  if (rule.built_in && (rule.fired || !rule.source)) return null;
  const status = statusOf(rule);
  return html("span", { class: status === "checked" ? "badge good" : "badge" }, status);
}

function ruleView(rule, settings) {
  return [
    sourceView(rule, badge(rule)),
    rule.fired ? pager(firingsOf.get(rule.name), +settings.firing) : html("p", { class: "verdict" }, whyIdle(rule)),
    declinesOf(rule),
    missesOf(rule),
  ];
}

function whyIdle(rule) {
  if (hasFailed) return "It had not fired when the run failed.";
  if (rule.declined) return "It matched, but never fired.";
  if (!rule.source) return "It found nothing to do.";
  if (rule.never_matched) {
    return rule.misses.length > 0 ? "It never matched." : "It never matched: it met no node at which it starts.";
  }
  if (!rule.built_in && rule.misses?.length > 0) return "It never fired.";
  return ["It never fired. ", code(`rewrite why ${rule.name}`), " follows it through the run."];
}

const reasonAt = (reason, places) => [`${reason}, at `, listed(places, 4, placeLink)];

function declinesOf(rule) {
  const declines = report.declined.filter((decline) => decline.rule === rule.name);
  if (declines.length === 0) return null;
  const byReason = [...grouped(declines, (decline) => decline.reason)];
  const items = listed(byReason, 5, ([reason, places]) => reasonAt(reason, places), "li");
  return [html("h3", {}, "It matched here, and was declined"), html("ul", { class: "reasons declined" }, items)];
}

function missesOf(rule) {
  if (!rule.misses?.length) return null;
  function miss({ file, line, quote: [before, piece, after], reasons }) {
    const place = html("span", { class: "comment" }, `${file}:${line}\n`);
    const items = listed(reasons, 3, ({ reason, places }) => reasonAt(reason, places), "li");
    return [html("pre", {}, place, before, html("mark", {}, piece), after), html("ul", { class: "reasons" }, items)];
  }
  return [
    html("h3", {}, rule.built_in ? "Its nearest misses in the result" : "Its nearest misses"),
    html("div", { class: "misses" }, listed(rule.misses, 4, miss, "div")),
  ];
}
