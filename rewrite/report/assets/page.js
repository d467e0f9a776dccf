// Shows what the address asks for. Only that is drawn, so the size of the model and of the log hardly matters.

let tableSettings = null;

// What to open with: the nodes that made the run fail, else the user's own rule, else the rule that removed the most.
function opening() {
  if (report.error !== null && report.result.some((use) => nodes[use.node].illegal)) return { side: "after" };
  const interest = (rule) => [!rule.built_in, rule.fired > 0, rule.source !== null].reduce((sum, bit) => 2 * sum + bit);
  const saving = (rule) => (isDiff ? rule.fired : rule.nodes_removed - rule.nodes_added);
  const [rule] = report.rules.filter((each) => each.fired || !each.built_in).sort((a, b) => interest(b) - interest(a) || saving(b) - saving(a));
  return rule ? { rule: rule.name } : { side: "after" };
}

function viewOf(settings) {
  const rule = report.rules.find((each) => each.name === settings.rule);
  const [node, value, definition] = [indexIn(nodes, settings.node), indexIn(values, settings.value), indexIn(report.definitions, settings.definition)];
  if (rule) return ruleView(rule, settings);
  if (node !== undefined) return nodeView(node, settings);
  if (value !== undefined) return valueView(value, settings);
  if (definition !== undefined) return sourceView(report.definitions[definition]);
  if (settings.search?.trim()) return searchView(settings.search);
  return Object.hasOwn(sides, settings.side) ? modelView(settings) : null;
}

function render() {
  const [focused, view] = [document.activeElement, byId("view")];
  let settings = current();
  setContent(view, viewOf(settings) ?? viewOf((settings = { ...settings, ...opening() })));

  const tables = address({});
  const isNewView = tables === tableSettings;
  if (!isNewView) {
    tableSettings = tables;
    showRules(settings);
    showOperators();
    const label = (side) => (isDiff ? `${SIDE_NAMES[side]} model` : `model ${side}`);
    setContent(byId("sides"), link({ side: "before" }, label("before")), " · ", link({ side: "after" }, label("after")));
  }
  for (const row of byId("rules").querySelectorAll("tbody tr")) row.classList.toggle("chosen", row.dataset.rule === settings.rule);
  if (byId("search").value !== settings.search) byId("search").value = settings.search ?? "";

  if (!focused.isConnected) {
    const twin = focused.dataset.key && document.querySelector(`[data-key="${CSS.escape(focused.dataset.key)}"]`);
    (twin || view.querySelector("h2")).focus({ preventScroll: true });
  }
  const { top } = view.getBoundingClientRect();
  if (isNewView && (top < 0 || top > innerHeight / 2)) byId("explorer").scrollIntoView();
}

// Typing adds one entry to the history, however many letters it takes.
byId("search").addEventListener("input", () => {
  history["search" in current() ? "replaceState" : "pushState"](null, "", address({ search: byId("search").value }));
  render();
});
byId("search").addEventListener("keydown", (event) => event.key === "Enter" && byId("view").querySelector(".found a")?.click());
byId("idle").addEventListener("change", () => go({ ...current(), idle: byId("idle").checked ? 1 : undefined }));
addEventListener("hashchange", render);

showSummary();
render();
