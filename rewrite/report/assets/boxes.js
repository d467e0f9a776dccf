// What the box of a node or a value says, and where it leads.
// A `look` has the `side` and `depth` that links lead to, and may have `classOf` and `remarkOn` for each node.

const MOST_ROWS = 12; // operands of one node
const MOST_RESULTS = 3;

function nodeBox(use, { side, depth, classOf, remarkOn }) {
  const node = nodeOn(side, use.node);
  const rows = [
    ...operandRows(operandsOf(use)),
    ...settingsOf(node).map(([name, text]) => `${name}=${text}`),
    ...node.outputs.slice(0, MOST_RESULTS).map((value) => `→ ${typeOf(valueOn(side, value))}`),
    node.outputs.length > MOST_RESULTS && `${number(node.outputs.length)} results in all`,
    remarkOn?.(use.node),
  ];
  return {
    title: node.op,
    rows: rows.filter(Boolean),
    classes: joined(["node", classOf?.(use.node), node.illegal && "illegal"], " "),
    name: `${node.op} ${node.name}`,
    target: { node: use.node, side, depth },
    radius: 5,
  };
}

// The operands in their order, with ↓ for one that comes from above. Where all do, the arrows have their roles.
function operandRows(operands) {
  const isConstant = ({ value }) => values[value].constant;
  const row = (operand) => `${operand.role}: ${isConstant(operand) ? described(values[operand.value]) : "↓"}`;
  const rows = operands.some(isConstant) ? operands.slice(0, MOST_ROWS).map(row) : [];
  return operands.length > MOST_ROWS ? [...rows, `${number(operands.length)} operands in all`] : rows;
}

function valueBox(index, { side, depth }) {
  const value = valueOn(side, index);
  const title = value.name || (value.constant ? "constant" : "value");
  const target = { ...valueSettings(index, side), depth };
  return { title, rows: [described(value)], classes: "value", name: title, target, radius: 12 };
}

// Which result of its producer an operand is, and which role it has, where either is in doubt.
function arrowLabel({ value, role }, needsRole) {
  const siblings = nodes[producers().get(value)]?.outputs ?? [];
  return joined([siblings.length > 1 && `[${siblings.indexOf(value)}]`, needsRole && role], " → ");
}
