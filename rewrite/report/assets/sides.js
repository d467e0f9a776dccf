// The two graphs: the model before the first firing, and after the last.

const MOST_EDGES = 8; // that a drawing follows from one node in one direction

// The values that a node reads, with those that its bodies give it.
const reads = (use) => [...use.inputs, ...Object.values(use.bodies ?? {}).flat()].filter((value) => value !== null);

class Side {
  #readers = new Map();

  constructor(uses, { inputs, outputs }) {
    Object.assign(this, { inputs, outputs });
    this.interface = new Set([...inputs, ...outputs]);
    this.uses = new Map(uses.map((use) => [use.node, use]));
    for (const use of uses) for (const value of new Set(reads(use))) append(this.#readers, value, use.node);
  }

  readers(value) {
    return this.#readers.get(value) ?? [];
  }

  producer(value) {
    const node = producers().get(value);
    return this.uses.has(node) ? node : undefined;
  }

  hasValue(value) {
    return this.#readers.has(value) || this.producer(value) !== undefined || this.interface.has(value);
  }

  predecessors(node) {
    const found = reads(this.uses.get(node)).map((value) => this.producer(value));
    return found.filter((producer) => producer !== undefined);
  }

  successors(node) {
    return distinct(nodes[node].outputs.flatMap((value) => this.readers(value)));
  }

  // The uses of the nodes that lead to these, or follow them, within some steps. The nearest come first.
  around(starts, depth, most) {
    const found = new Set(starts.slice(0, most));
    function advance(front, neighbours) {
      const known = found.size;
      for (const next of front.flatMap((node) => neighbours(node).slice(0, MOST_EDGES))) {
        if (found.size < most) found.add(next);
      }
      return [...found].slice(known);
    }
    let [above, below] = [[...found], [...found]];
    for (let step = 0; step < depth; step++) {
      above = advance(above, (node) => this.predecessors(node));
      below = advance(below, (node) => this.successors(node));
    }
    return [...found].map((node) => this.uses.get(node));
  }
}

const SIDES = ["before", "after"];
const sides = {
  before: lazily(() => new Side(report.original, report.before)),
  after: lazily(() => new Side(report.result, report.after)),
};

const otherSide = (side) => (side === "after" ? "before" : "after");

// The side that was asked for if it fits, else one that does.
function sideThat(fits, wanted) {
  return [wanted, "after", "before"].find((side) => SIDES.includes(side) && fits(sides[side]()));
}
