// The views of the model itself: of one side as a whole, of a node, and of a value.

const CHANGED_BY_OPTIONS = "Options such as --outputs, --rename and --input-shape have already changed it.";

const nodeLinks = (found, most, side) => listed(found, most, (node) => nodeLink(node, side));

function modelView({ side, depth }) {
  const model = sides[side]();
  const row = (kind) => (value) => cells(kind, valueLink(value, side), typeOf(valueOn(side, value)));
  const rows = [listed(model.inputs, 6, row("input"), "tr"), listed(model.outputs, 6, row("output"), "tr")];
  const all = [...model.uses.keys()];
  const illegal = all.filter((node) => nodes[node].illegal);
  const first = distinct(model.inputs.flatMap((value) => model.readers(value)));
  const starts = [side === "after" ? illegal : [], first, all].find((found) => found.length > 0) ?? [];
  return [
    heading(isDiff ? `The ${SIDE_NAMES[side]} model` : `The model ${side}`),
    side === "before" && report.changed_by_options && paragraph(faint(CHANGED_BY_OPTIONS)),
    html("table", {}, html("tbody", {}, rows)),
    illegal.length > 0 && paragraph("Illegal for the target: ", nodeLinks(illegal, 4, side)),
    neighbourhood(starts.slice(0, 4), depth, { side }, { side: otherSide(side) }),
  ];
}

function nodeView(index, settings) {
  const side = sideThat((model) => model.uses.has(index), settings.side);
  const node = nodeOn(side, index);
  return [
    heading(`${node.op} `, code(node.name)),
    story(index),
    node.illegal && paragraph(`Illegal for the target: ${node.illegal}`),
    side ? nodeInModel(index, side, settings.depth) : nodeInFiring(index),
  ];
}

function nodeInModel(node, side, depth) {
  const across = { node: crossing(node, otherSide(side)), side: otherSide(side) };
  return [neighbourhood([node], depth, { node, side }, across), details(sides[side]().uses.get(node), side)];
}

// A node that neither side has is shown in the firing that added it, or else in the one that removed it.
function nodeInFiring(node) {
  const firing = addedBy().get(node) ?? removerOf(node);
  return [drawFiring(firing), details([...firing.added, ...firing.removed].find((use) => use.node === node))];
}

function valueView(index, settings) {
  const side = sideThat((model) => model.hasValue(index), settings.side);
  const value = valueOn(side, index);
  const kind = value.constant ? "Constant" : report[side]?.inputs.includes(index) ? "Input" : "Value";
  return [
    heading(`${kind} `, code(value.name)),
    paragraph(joined([typeOf(value), value.constant && sizeInWords(value.bytes), value.literal], " · ")),
    value.stand_in !== undefined && !isDiff && paragraph(standInSentence([value.stand_in])),
    side ? valueInModel(index, side, settings.depth) : paragraph("It is in neither the original nor the result."),
  ];
}

function valueInModel(value, side, depth = "1") {
  const [readers, other] = [sides[side]().readers(value), otherSide(side)];
  const across = { value: sides[other]().hasValue(value) ? value : values[value].stand_in, side: other };
  return [
    report[side].outputs.includes(value) && paragraph("It is an output of the model."),
    paragraph(readers.length > 0 ? ["Read by ", nodeLinks(readers, 6, side), "."] : "No node reads it."),
    readers.length > 0 && neighbourhood(readers.slice(0, MOST_EDGES), depth, { value, side }, across),
  ];
}

// The table of a node's operands, attributes and results.
function details(use, side) {
  const node = nodes[use.node];
  const operand = ({ value, role }) => cells(role, valueLink(value, side), described(valueOn(side, value)));
  const setting = ([name, text]) => [cells(name), html("td", { colspan: 2 }, code(text))];
  function result(index) {
    const [value, readers] = [valueOn(side, index), side ? sides[side]().readers(index) : []];
    const readBy = readers.length > 0 && html("div", {}, faint("read by "), nodeLinks(readers, 4, side));
    return cells("result", [value.name, readBy], typeOf(value));
  }
  const rows = [
    listed(operandsOf(use), MOST_ROWS, operand, "tr"),
    listed(settingsOf(node), 30, setting, "tr"),
    listed(node.outputs, 6, result, "tr"),
  ];
  return html("table", { class: "details" }, html("tbody", {}, rows));
}
