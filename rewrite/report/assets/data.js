// The report, and the indices into it that the views share. Each index is built when a view first needs it.

const report = JSON.parse(byId("data").textContent);
const { nodes, values } = report;
const hasFailed = report.error !== null;

// The same page shows a run, or the differences between two models.
const isDiff = report.format === "rewrite-diff";
const SIDE_NAMES = isDiff ? { before: "first", after: "second" } : { before: "before", after: "after" };

const firingsOf = grouped(report.firings, (firing) => firing.rule);

// The firing that added each node.
const addedBy = lazily(() => {
  const found = new Map();
  for (const firing of report.firings) for (const use of firing.added) found.set(use.node, firing);
  return found;
});

// The firing that removed this node, if one did.
const removerOf = (node) => report.firings[nodes[node].fate?.firing];

// The node that computes each value.
const producers = lazily(() => {
  const found = new Map();
  nodes.forEach((node, index) => node.outputs.forEach((value) => found.set(value, index)));
  return found;
});

// In a comparison, the other model's node for each node that both have.
const counterparts = lazily(() => {
  const found = new Map();
  for (const [first, second] of report.counterparts ?? []) found.set(first, second).set(second, first);
  return found;
});

// A run may rename or retype in place. These give a value or a node as one side has it.
const valueOn = (side, index) => ({ ...values[index], ...(side === "before" && values[index].originally) });
function nodeOn(side, index) {
  const node = nodes[index];
  return { ...node, ...((side === "before" || node.fate) && node.originally) };
}

const typeOf = (value) => `${value.type ?? "?"}[${value.shape?.join(", ") ?? "..."}]`;

// A small constant's numbers, a weight's type and size, or another value's type.
function described(value) {
  if (!value.constant) return typeOf(value);
  return value.literal ?? `${typeOf(value)}, ${sizeInWords(value.bytes)}`;
}

// What an operator calls its operand in this slot. One of any number has its position too.
function roleOf(node, slot) {
  const rest = node.operands.findIndex((name) => name.startsWith("*"));
  if (rest >= 0 && slot >= rest) return `${node.operands[rest].slice(1)}[${slot - rest}]`;
  return node.operands[slot]?.replace("?", "") ?? `#${slot}`;
}

// Each operand that is present, with its role, and then each result of the node's bodies.
function operandsOf(use) {
  const operands = use.inputs.map((value, slot) => ({ value, role: roleOf(nodes[use.node], slot) }));
  for (const [role, results] of Object.entries(use.bodies ?? {})) {
    for (const value of results) operands.push({ value, role });
  }
  return operands.filter(({ value }) => value !== null);
}

// The name and text of each attribute, and of each operand that an old opset has as an attribute.
function settingsOf(node) {
  return Object.entries({ ...node.implied_operands, ...node.attributes }).map(([name, text]) => [name, text ?? "..."]);
}
