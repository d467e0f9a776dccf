// Where a node came from and what became of it, in words.

// The node that each was rebuilt from.
const rebuiltFrom = lazily(() => {
  const found = new Map();
  nodes.forEach(({ fate }, index) => fate?.how === "rebuilt" && found.set(fate.node, index));
  return found;
});

function story(node) {
  if (isDiff) return paragraph(difference(node));
  return [html("p", { class: "origin" }, origin(node)), html("p", { class: "fate" }, fate(node))];
}

function difference(node) {
  if (counterparts().has(node)) return ["The other model has it too, as ", nodeLink(counterparts().get(node)), "."];
  return ["It is part of the difference ", firingLink(addedBy().get(node) ?? removerOf(node)), "."];
}

function origin(node) {
  if (sides.before().uses.has(node) && !nodes[node].added_by_option) return "In the original model.";
  if (!addedBy().has(node)) return "Added for one of the options.";
  const { firings, originals } = ancestry(node);
  const from = originals.length > 0 && [" from ", listed(originals, 4, (original) => nodeLink(original, "before"))];
  return ["Made by ", listed(firings, 4, firingLink), from, "."];
}

// The firings that led to the node, and the original nodes that they rewrote.
function ancestry(node) {
  const [ancestors, firings] = [new Set([node]), new Set()];
  for (const ancestor of ancestors) {
    if (rebuiltFrom().has(ancestor)) ancestors.add(rebuiltFrom().get(ancestor));
    const firing = addedBy().get(ancestor);
    if (!firing || firings.has(firing)) continue;
    firings.add(firing);
    const roots = firing.replaced.map(([old]) => producers().get(old));
    const removed = new Set(firing.removed.map((use) => use.node));
    for (const earlier of [...roots, ...firing.matched]) if (removed.has(earlier)) ancestors.add(earlier);
  }
  return { firings: [...firings], originals: [...ancestors].filter((each) => sides.before().uses.has(each)) };
}

// The nodes that this one was rebuilt as, one after another. The last is in the result, or was not rebuilt.
function incarnations(node) {
  const chain = [node];
  while (nodes[chain.at(-1)].fate?.how === "rebuilt") chain.push(nodes[chain.at(-1)].fate.node);
  return chain;
}

const standInsOf = (node) => nodes[node].outputs.flatMap((value) => values[value].stand_in ?? []);

function fate(node) {
  if (sides.after().uses.has(node)) return hasFailed ? "In the model when the run failed." : "In the result.";
  const chain = incarnations(node);
  const last = chain.pop();
  const standIns = standInsOf(node);
  const rebuilt = chain.length > 0 && ["Rebuilt by ", listed(chain.map(removerOf), 4, firingLink)];
  const end = sides.after().uses.has(last)
    ? [", and now ", nodeLink(last, "after"), ". "]
    : [rebuilt && ". Then: ", ending(nodes[last].fate, standIns.length > 0)];
  const isReadElsewhere = standIns.some((value) => !nodes[last].outputs.includes(value));
  return [rebuilt, end, isReadElsewhere && standInSentence(standIns)];
}

function ending(step, hasStandIn) {
  if (!step) return "Removed for one of the options.";
  const rule = firingLink(report.firings[step.firing]);
  if (step.how === "unread") return ["Left unread by ", rule, ", and removed. "];
  if (step.how === "absorbed") return ["Taken in by ", rule, " as an inner part of its match. "];
  if (hasStandIn) return ["Replaced by ", rule, ". "];
  if (step.node === null) return ["Replaced by ", rule, " with a constant or an input. "];
  const sequel = sides.after().uses.has(step.node) ? ". " : ", which later firings took further. ";
  return ["Replaced by ", rule, " with ", nodeLink(step.node), sequel];
}

function standInSentence(standIns) {
  function standIn(value) {
    if (values[value].constant) return ["the constant ", link({ value, side: "after" }, described(values[value]))];
    return producers().has(value) ? nodeLink(producers().get(value), "after") : valueLink(value, "after");
  }
  return html("span", { class: "stand-in" }, "In the result, its readers read ", listed(standIns, 4, standIn), ".");
}

// The node of one side that is nearest in meaning to a node of the other, if there is one.
function crossing(node, side) {
  const standIns = standInsOf(node).map((value) => producers().get(value));
  const relatives = [counterparts().get(node), rebuiltFrom().get(node), incarnations(node).at(-1)];
  const candidates = new Set([node, ...relatives, ...standIns]);
  for (const candidate of candidates) {
    if (candidate === undefined) continue;
    if (sides[side]().uses.has(candidate)) return candidate;
    const firing = side === "before" ? addedBy().get(candidate) : removerOf(candidate);
    for (const [old, now] of firing?.replaced ?? []) candidates.add(producers().get(side === "before" ? old : now));
  }
}
