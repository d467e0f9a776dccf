// Shows what the address asks for. Only that is drawn, so the size of the model and of the log hardly matters.

let tableSettings = null; // the part of the address that the tables were last drawn for

// What to open with: the nodes that made the run fail, else the user's own rule, else the rule that removed the most.
function opening() {
  if (hasFailed && report.result.some((use) => nodes[use.node].illegal)) return { side: "after" };
  const interest = (rule) => 4 * !rule.built_in + 2 * (rule.fired > 0) + (rule.source !== null);
  const saving = (rule) => (isDiff ? rule.fired : rule.nodes_removed - rule.nodes_added);
  const candidates = report.rules.filter((rule) => rule.fired || !rule.built_in);
  const [best] = candidates.sort((a, b) => interest(b) - interest(a) || saving(b) - saving(a));
  return best ? { rule: best.name } : { side: "after" };
}

// The view that the settings name, or null if they name none.
function viewOf(settings) {
  const rule = report.rules.find((each) => each.name === settings.rule);
  const node = indexIn(nodes, settings.node);
  const value = indexIn(values, settings.value);
  const definition = indexIn(report.definitions, settings.definition);
  if (rule) return ruleView(rule, settings);
  if (node !== undefined) return nodeView(node, settings);
  if (value !== undefined) return valueView(value, settings);
  if (definition !== undefined) return sourceView(report.definitions[definition]);
  if (settings.search?.trim()) return searchView(settings.search);
  return SIDES.includes(settings.side) ? modelView(settings) : null;
}

function render() {
  const focused = document.activeElement;
  const asked = viewOf(current());
  const settings = asked ? current() : { ...current(), ...opening() };
  setContent(byId("view"), asked ?? viewOf(settings));

  const tablesChanged = address({}) !== tableSettings;
  if (tablesChanged) showTables(settings);
  markRule(settings.rule);
  if (byId("search").value !== settings.search) byId("search").value = settings.search ?? "";
  if (!focused.isConnected) restoreFocus(focused.dataset.key);
  if (!tablesChanged) bringViewIntoSight();
}

// Their links hold the tables' settings, so they are drawn anew when those change.
function showTables(settings) {
  tableSettings = address({});
  showRules(settings);
  showOperators();
  const sideLink = (side) => link({ side }, isDiff ? `${SIDE_NAMES[side]} model` : `model ${side}`);
  setContent(byId("sides"), sideLink("before"), " · ", sideLink("after"));
}

// An element's `data-key` names the one that takes its place when the view is drawn anew.
function restoreFocus(key) {
  const successor = key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  (successor || byId("view").querySelector("h2")).focus({ preventScroll: true });
}

function bringViewIntoSight() {
  const { top } = byId("view").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) byId("explorer").scrollIntoView();
}

// Typing adds one entry to the history, however many letters it takes.
function search() {
  const target = address({ search: byId("search").value });
  if ("search" in current()) history.replaceState(null, "", target);
  else history.pushState(null, "", target);
  render();
}

// An Enter that ends a word in an input method, as for Chinese, chooses nothing.
function openFirstFound(event) {
  if (event.key === "Enter" && !event.isComposing) byId("view").querySelector(".found a")?.click();
}

fill(byId("search"), { input: search, keydown: openFirstFound });
fill(byId("idle"), { change: ({ target }) => go({ ...current(), idle: target.checked ? 1 : undefined }) });
addEventListener("hashchange", render);

showHeader();
if (wasRead) render();
else document.querySelector("main").remove();
