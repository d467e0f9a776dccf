// Finding nodes by name or operator, and inputs, weights and constants by name or by their numbers.

// Each entry has the `texts` that find it, the sides that it is `on`, and a function that makes its `link`.
const searchable = lazily(() => {
  const leaves = [...values.keys()].filter((value) => !producers().has(value)).map(valueEntry);
  return [...leaves.filter((entry) => entry.on.length > 0), ...nodes.map(nodeEntry)];
});

const namesOf = (entry) => [entry.name, entry.originally?.name];
const lowered = (texts) => texts.filter(Boolean).map((text) => text.toLowerCase());

function nodeEntry(node, index) {
  const type = (side) => node.outputs.length > 0 && faint(` ${typeOf(valueOn(side, node.outputs[0]))}`);
  return {
    texts: lowered([node.op, ...namesOf(node), ...node.outputs.flatMap((value) => namesOf(values[value]))]),
    on: SIDES.filter((side) => sides[side]().uses.has(index)),
    link: (side) => [nodeLink(index, side), type(side)],
  };
}

function valueEntry(index) {
  function linkOn(side) {
    const value = valueOn(side, index);
    const kind = value.constant ? "constant" : report[side].inputs.includes(index) ? "input" : "value";
    return [link({ value: index, side }, [html("b", {}, kind), ` ${value.name}`]), faint(` ${described(value)}`)];
  }
  return {
    texts: lowered([...namesOf(values[index]), values[index].literal]),
    on: SIDES.filter((side) => sides[side]().hasValue(index)),
    link: linkOn,
  };
}

// Whole matches come first. Among equals come what the result has, then what the original had, then the rest.
function matches(wanted) {
  function rank({ texts, on }) {
    return (texts.includes(wanted) ? 0 : 3) + (on.includes("after") ? 0 : on.length > 0 ? 1 : 2);
  }
  const found = searchable().filter(({ texts }) => texts.some((text) => text.includes(wanted)));
  const byRank = [...grouped(found, rank)].sort(([a], [b]) => a - b);
  return byRank.flatMap(([, entries]) => entries);
}

function searchView(text) {
  const wanted = text.trim().toLowerCase();
  const found = matches(wanted);
  function item(entry) {
    const where = ["in between", SIDE_NAMES[entry.on[0]], "before and after"][entry.on.length];
    return [entry.link(entry.on.at(-1)), html("span", { class: "badge" }, where)];
  }
  const rules = isDiff ? [] : report.rules.filter((rule) => rule.name.toLowerCase().includes(wanted));
  const ruleLink = (rule) => link({ rule: rule.name }, rule.name);
  return [
    heading(found.length > 0 ? `${number(found.length)} found` : "No node or value has such a name or operator"),
    html("ul", { class: "found" }, listed(found, 25, item, "li")),
    rules.length > 0 && paragraph("Rules: ", listed(rules, 6, ruleLink)),
  ];
}
