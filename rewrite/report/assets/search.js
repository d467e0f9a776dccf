// Finding nodes by name or operator, and inputs, weights and constants by name or by their numbers.

const searchable = lazily(() => {
  const presence = (isThere) => ["before", "after"].filter((side) => isThere(sides[side]()));
  const lower = (texts) => texts.filter(Boolean).map((text) => text.toLowerCase());
  const inputs = new Set([...report.before.inputs, ...report.after.inputs]);
  const ofNodes = nodes.map((node, index) => ({
    texts: lower([node.op, node.name, ...node.outputs.map((value) => values[value].name)]),
    sides: presence((model) => model.uses.has(index)),
    link: (side) => [nodeLink(index, side), faint(` ${node.outputs.slice(0, 1).map((value) => typeOf(values[value]))}`)],
  }));
  const leaves = [...values.keys()].filter((index) => !producers().has(index));
  const ofValues = leaves.map((index) => ({
    texts: lower([values[index].name, values[index].literal]),
    sides: presence((model) => model.edges.has(index) || (inputs.has(index) && model.inputs.includes(index))),
    link: (side) => [
      link({ value: index, side }, [html("b", {}, values[index].constant ? "constant" : "input"), ` ${values[index].name}`]),
      faint(` ${values[index].constant ? constantText(values[index]) : typeOf(values[index])}`),
    ],
  }));
  return [...ofValues.filter((entry) => entry.sides.length), ...ofNodes];
});

// Whole matches come first, and among them what the result has.
function searchView(text) {
  const wanted = text.trim().toLowerCase();
  const rank = (entry) => (entry.texts.includes(wanted) ? 0 : 3) + (entry.sides.includes("after") ? 0 : entry.sides.length ? 1 : 2);
  const found = searchable().filter((entry) => entry.texts.some((each) => each.includes(wanted))).sort((a, b) => rank(a) - rank(b));
  const where = ({ sides: on }) => (on.length === 2 ? "unchanged" : on.length ? SIDE_NAMES[on[0]] : "in between");
  const item = (entry) => [entry.link(entry.sides.at(-1)), html("span", { class: "badge" }, where(entry))];
  const rules = report.rules.filter((rule) => rule.name.toLowerCase().includes(wanted));
  return [
    heading(found.length ? `${number(found.length)} found` : "No node or value has such a name or operator"),
    html("ul", { class: "found" }, listed(found, 25, item, "li")),
    rules.length > 0 && !isDiff && html("p", {}, "Rules: ", listed(rules, 6, (rule) => link({ rule: rule.name }, rule.name))),
  ];
}
