// Where a node came from and what became of it, in words.

function story(node) {
  if (isDiff) return [html("p", {}, difference(node))];
  return [html("p", { class: "origin" }, origin(node)), html("p", { class: "fate" }, fate(node))];
}

function difference(node) {
  if (counterparts().has(node)) return ["The other model has it too, as ", nodeLink(counterparts().get(node)), "."];
  return ["It is part of the difference ", firingLink(addedBy().get(node) ?? report.firings[nodes[node].fate.firing]), "."];
}

// The firings that led to the node, and the original nodes that their patterns matched.
function origin(node) {
  if (sides.before().uses.has(node)) return "In the original model.";
  if (!addedBy().has(node)) return "Added for one of the options.";
  const [ancestors, firings] = [new Set([node]), new Set()];
  for (const ancestor of ancestors) {
    const firing = addedBy().get(ancestor);
    if (!firing || firings.has(firing)) continue;
    firings.add(firing);
    const roots = firing.replaced.map(([old]) => producers().get(old));
    const removed = new Set(firing.removed.map((use) => use.node));
    for (const earlier of [...roots, ...firing.matched]) if (removed.has(earlier)) ancestors.add(earlier);
  }
  const originals = [...ancestors].filter((ancestor) => sides.before().uses.has(ancestor));
  const from = originals.length > 0 && [" from ", listed(originals, 4, (original) => nodeLink(original, "before"))];
  return ["Made by ", listed([...firings], 4, firingLink), from, "."];
}

// The nodes that this one was rebuilt as, one after another. The last is in the result, or was not rebuilt.
function incarnations(node) {
  const chain = [node];
  while (nodes[chain.at(-1)].fate?.how === "rebuilt") chain.push(nodes[chain.at(-1)].fate.node);
  return chain;
}

function fate(node) {
  if (sides.after().uses.has(node)) return "In the result.";
  const chain = incarnations(node);
  const last = chain.at(-1);
  const rebuilds = chain.slice(0, -1).map((each) => report.firings[nodes[each].fate.firing]);
  const isLeft = sides.after().uses.has(last);
  const standIns = nodes[node].outputs.map((value) => values[value].stand_in).filter((value) => value !== undefined);
  const isNews = standIns.some((value) => !nodes[last].outputs.includes(value));
  return [
    rebuilds.length > 0 && ["Rebuilt by ", listed(rebuilds, 4, firingLink), isLeft ? [", and now ", nodeLink(last, "after"), ". "] : ". Then: "],
    !isLeft && ending(nodes[last].fate, standIns.length > 0),
    isNews && html("span", { class: "stand-in" }, "In the result, its readers read ", listed(standIns, 4, standIn), "."),
  ];
}

function ending(step, hasStandIn) {
  if (!step) return "Removed for one of the options.";
  const rule = firingLink(report.firings[step.firing]);
  if (step.how === "unread") return ["Left unread by ", rule, ", and removed. "];
  if (step.how === "absorbed") return ["Taken in by ", rule, " as an inner part of its match. "];
  if (hasStandIn) return ["Replaced by ", rule, ". "];
  const next = step.node === null ? "a constant or an input" : nodeLink(step.node);
  return ["Replaced by ", rule, " with ", next, sides.after().uses.has(step.node) ? ". " : ", which later firings took further. "];
}

function standIn(value) {
  if (values[value].constant) return ["the constant ", link({ value, side: "after" }, constantText(values[value]))];
  return producers().has(value) ? nodeLink(producers().get(value), "after") : valueLink(value, "after");
}

// The node of one side that is nearest in meaning to a node of the other, if there is one.
function crossing(node, side) {
  const { uses } = sides[side]();
  const standIns = nodes[node].outputs.map((value) => producers().get(values[value].stand_in));
  const candidates = new Set([node, counterparts().get(node), incarnations(node).at(-1), ...standIns]);
  for (const candidate of candidates) {
    if (uses.has(candidate)) return candidate;
    const firing = side === "before" ? addedBy().get(candidate) : report.firings[nodes[candidate]?.fate?.firing];
    for (const pair of firing?.replaced ?? []) candidates.add(producers().get(pair[side === "before" ? 0 : 1]));
  }
}
