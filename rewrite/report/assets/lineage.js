// Following a node through the firings, back to the original model and on to the result.

class Lineage {
  constructor(report) {
    this.report = report;
    this.addedBy = new Map();
    this.removedBy = new Map();
    for (const firing of report.firings) {
      for (const use of firing.added) this.addedBy.set(use.node, firing);
      for (const use of firing.removed) this.removedBy.set(use.node, firing);
    }
    this.names = report.nodes.map((node) =>
      [node.name, ...node.outputs.map((index) => report.values[index].name)].map((name) => name.toLowerCase()),
    );
  }

  // The nodes that have the text in their own name or in an output's. Exact matches come first.
  find(text) {
    const wanted = text.toLowerCase();
    const exact = [];
    const partial = [];
    this.names.forEach((names, node) => {
      if (names.includes(wanted)) exact.push(node);
      else if (names.some((name) => name.includes(wanted))) partial.push(node);
    });
    return exact.concat(partial);
  }

  // The firings that led to the node, and the original nodes that they started from.
  past(node) {
    return this.follow(node, this.addedBy, "removed");
  }

  // The firings that the node and its successors went through, and the nodes that are left in the end.
  future(node) {
    return this.follow(node, this.removedBy, "added");
  }

  follow(start, firingOf, side) {
    const nodes = new Set([start]);
    const firings = new Set();
    for (const node of nodes) {
      const firing = firingOf.get(node);
      if (!firing || firings.has(firing)) continue;
      firings.add(firing);
      for (const use of firing[side]) nodes.add(use.node);
    }
    return { firings: [...firings], ends: [...nodes].filter((node) => !firingOf.has(node)) };
  }
}
