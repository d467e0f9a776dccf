// The report, and the indices into it that the views share. Each index is built when a view first needs it.

const report = JSON.parse(byId("data").textContent);
const { nodes, values } = report;

// The same page shows a run, or the differences between two models.
const isDiff = report.format === "rewrite-diff";
const SIDE_NAMES = isDiff ? { before: "first", after: "second" } : { before: "before", after: "after" };

report.firings.forEach((firing, index) => (firing.index = index));
const firingsOf = grouped(report.firings, (firing) => firing.rule);
const addedBy = lazily(() => new Map(report.firings.flatMap((firing) => firing.added.map((use) => [use.node, firing]))));
const producers = lazily(() => new Map(nodes.flatMap((node, index) => node.outputs.map((value) => [value, index]))));
const counterparts = lazily(() => new Map((report.counterparts ?? []).flatMap(([a, b]) => [[a, b], [b, a]])));

// The values that a node reads, with those that its bodies give it.
const reads = (use) => [...use.inputs, ...Object.values(use.bodies ?? {}).flat()].filter((value) => value !== null);

// The model before the first firing, or after the last.
class Side {
  constructor(uses, { inputs, outputs }) {
    Object.assign(this, { inputs, outputs });
    this.uses = new Map(uses.map((use) => [use.node, use]));
    this.edges = grouped(uses.flatMap((use) => [...new Set(reads(use))].map((value) => [value, use.node])), (edge) => edge[0]);
  }

  readers(value) {
    return (this.edges.get(value) ?? []).map((edge) => edge[1]);
  }

  producer(value) {
    const node = producers().get(value);
    return this.uses.has(node) ? node : undefined;
  }

  hasValue(value) {
    return this.edges.has(value) || this.producer(value) !== undefined || [...this.inputs, ...this.outputs].includes(value);
  }

  // The uses of the nodes that lead to these, or follow them, within some steps. The nearest come first.
  around(starts, depth, most) {
    const found = new Set(starts.slice(0, most));
    let [above, below] = [[...found], [...found]];
    const take = (candidates) => candidates.filter((node) => node !== undefined && !found.has(node) && found.size < most && found.add(node));
    for (let step = 0; step < depth; step++) {
      above = take(above.flatMap((node) => reads(this.uses.get(node)).slice(0, MOST_EDGES).map((value) => this.producer(value))));
      below = take(below.flatMap((node) => nodes[node].outputs.flatMap((value) => this.readers(value)).slice(0, MOST_EDGES)));
    }
    return [...found].map((node) => this.uses.get(node));
  }
}

const MOST_EDGES = 8; // that a drawing follows from one node in one direction
const sides = {
  before: lazily(() => new Side(report.original, report.before)),
  after: lazily(() => new Side(report.result, report.after)),
};

// What an operator calls its operand in this slot. One of any number has its position too.
function roleOf(node, slot) {
  const rest = node.operands.findIndex((name) => name.startsWith("*"));
  if (rest >= 0 && slot >= rest) return `${node.operands[rest].slice(1)}[${slot - rest}]`;
  return node.operands[slot]?.replace("?", "") ?? `#${slot}`;
}

// A constant's numbers, or the type and size of a weight.
const constantText = (value) => value.literal ?? `${typeOf(value)}, ${sizeInWords(value.bytes)}`;
