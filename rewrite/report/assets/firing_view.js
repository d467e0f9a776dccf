// The firings of a rule, one at a time, each drawn before and after.

function pager(firings, wanted) {
  const position = Math.max(1, Math.min(Math.round(wanted) || 1, firings.length));
  const firing = firings[position - 1];
  return [
    pagerControls(firing, position, firings.length),
    !firing.checked && firing.reason !== "built in" && paragraph(faint(`Not checked: ${firing.reason}.`)),
    firing.details && html("p", { class: "difference" }, firing.details),
    firing.readers?.length > 0 && paragraph(faint("read by "), nodeLinks(firing.readers, 4, "before")),
    drawFiring(firing),
  ];
}

function pagerControls(firing, position, count) {
  const exists = (next) => next >= 1 && next <= count;
  const turnTo = (next) => exists(next) && go({ rule: firing.rule, firing: next });
  const named = (label) => ({ "aria-label": label, "data-key": label });
  function step(label, text, next) {
    return html("button", { ...named(label), "aria-disabled": `${!exists(next)}`, click: () => turnTo(next) }, text);
  }
  const range = { type: "number", min: 1, max: count, value: position };
  const field = html("input", { ...range, ...named("firing"), change: () => turnTo(field.valueAsNumber) });
  const steps = [step("previous", "←", position - 1), step("next", "→", position + 1)];
  return html("div", { class: "controls" }, steps, field, faint(`of ${number(count)}, at`), code(firing.place));
}

function drawFiring(firing) {
  function half(side, change, results) {
    const uses = firing[change];
    const drawing = drawGraph(uses.slice(0, MOST_NODES), results, { side, classOf: () => change });
    const figure = viewport(drawing, side, SIDE_NAMES[side]);
    const rest = uses.slice(MOST_NODES).map((use) => use.node);
    if (rest.length > 0) figure.append(paragraph("Not drawn: ", nodeLinks(rest, 1, side)));
    return figure;
  }
  const [old, now] = [0, 1].map((slot) => firing.replaced.map((pair) => pair[slot]));
  return html("div", { class: "sides" }, half("before", "removed", old), half("after", "added", now));
}
