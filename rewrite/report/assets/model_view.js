// The model itself: the neighbourhood of a node or a value, before the first firing or after the last.

const DEPTHS = [1, 2, 3, 5, 8];
const FRAME = { width: 560, height: 420 };

const otherSide = (side) => (side === "after" ? "before" : "after");
const heading = (...children) => html("h2", { tabindex: -1 }, children);

// The side that was asked for if it fits, else one that does.
const sideThat = (fits, wanted) => [wanted, "after", "before"].find((side) => Object.hasOwn(sides, side) && fits(sides[side]()));

function modelView({ side, depth }) {
  const model = sides[side]();
  const row = (kind) => (value) => [html("td", {}, kind), html("td", {}, valueLink(value, side)), html("td", {}, typeOf(values[value]))];
  const rows = [listed(model.inputs, 6, row("input"), "tr"), listed(model.outputs, 6, row("output"), "tr")];
  const illegal = [...model.uses.keys()].filter((node) => nodes[node].illegal);
  const starts = model.inputs.flatMap((value) => model.readers(value)).slice(0, 4);
  return [
    heading(isDiff ? `The ${SIDE_NAMES[side]} model` : `The model ${side}`),
    html("table", {}, html("tbody", {}, rows)),
    illegal.length > 0 && html("p", {}, "Illegal for the target: ", listed(illegal, 4, (node) => nodeLink(node, side))),
    neighbourhood(side, [...new Set(starts.length ? starts : [...model.uses.keys()].slice(0, 1))], depth, { side }, { side: otherSide(side) }),
  ];
}

function nodeView(index, settings) {
  const node = nodes[index];
  const side = sideThat((model) => model.uses.has(index), settings.side);
  const firing = addedBy().get(index) ?? report.firings[node.fate?.firing];
  const use = side ? sides[side]().uses.get(index) : [...(firing?.added ?? []), ...(firing?.removed ?? [])].find((each) => each.node === index);
  const across = side && { node: crossing(index, otherSide(side)), side: otherSide(side) };
  return [
    heading(`${node.op} `, html("code", {}, node.name)),
    story(index),
    node.illegal && html("p", {}, `Illegal for the target: ${node.illegal}`),
    side ? neighbourhood(side, [index], settings.depth, { node: index, side }, across) : firing && drawFiring(firing),
    details(use ?? { node: index, inputs: [] }, side),
  ];
}

function valueView(index, settings) {
  const value = values[index];
  const side = sideThat((model) => model.hasValue(index), settings.side);
  const model = side && sides[side]();
  const readers = model ? model.readers(index) : [];
  const kind = value.constant ? "Constant" : model?.inputs.includes(index) ? "Input" : "Value";
  const across = side && { value: sides[otherSide(side)]().hasValue(index) ? index : value.stand_in, side: otherSide(side) };
  return [
    heading(`${kind} `, html("code", {}, value.name)),
    html("p", {}, [typeOf(value), value.constant && sizeInWords(value.bytes), value.literal].filter(Boolean).join(" · ")),
    value.stand_in !== undefined && html("p", {}, "In the result, its readers read ", standIn(value.stand_in), "."),
    html("p", {}, readers.length ? ["Read by ", listed(readers, 6, (node) => nodeLink(node, side)), "."] : "No node reads it."),
    readers.length > 0 && neighbourhood(side, readers.slice(0, MOST_EDGES), settings.depth ?? "1", { value: index, side }, across),
  ];
}

// `here` is the address of this view, and `across` that of the same place on the other side.
function neighbourhood(side, starts, wantedDepth, here, across) {
  const model = sides[side]();
  const depth = DEPTHS.find((each) => `${each}` === wantedDepth);
  const uses = model.around(starts, depth ?? 2, MOST_NODES);
  const drawn = new Set(uses.map((use) => use.node));
  const change = side === "before" ? "removed" : "added";
  const isChanged = (node) => !sides[otherSide(side)]().uses.has(node) && !counterparts().has(node);

  function remarkOn(node) {
    const { outputs } = nodes[node];
    const hidden = new Set(outputs.flatMap((value) => model.readers(value)).filter((reader) => !drawn.has(reader))).size;
    const given = outputs.filter((value) => model.outputs.includes(value)).map((value) => `output ${values[value].name}`);
    return [...given, hidden && `↓ ${counted(hidden, "further reader")}`].filter(Boolean).join(", ");
  }
  const classOf = (node) => [isChanged(node) && change, node === here.node && "chosen"].filter(Boolean).join(" ");
  const tab = (settings, text, isCurrent) =>
    html("a", { class: "tab", href: address(settings), "aria-current": isCurrent && "true", "data-key": `tab-${text}` }, text);
  const key = [html("span", { class: `key ${change}` }, `■ ${isDiff ? "differs" : change}`), uses.some((use) => nodes[use.node].illegal) && html("span", { class: "key illegal" }, "▢ illegal")];
  return [
    html(
      "div",
      { class: "controls" },
      ["before", "after"].map((each) => tab({ ...(each === side ? here : across), depth }, SIDE_NAMES[each], each === side)),
      faint("steps"),
      DEPTHS.map((each) => tab({ ...here, depth: each }, `${each}`, each === (depth ?? 2))),
    ),
    viewport(drawGraph(uses, [], { side, depth, classOf, remarkOn }), "model", key, FRAME),
  ];
}

function details(use, side) {
  const node = nodes[use.node];
  const cells = (...contents) => contents.map((content) => html("td", {}, content));
  const operand = ({ value, role }) => cells(role, valueLink(value, side), values[value].constant ? constantText(values[value]) : typeOf(values[value]));
  const attribute = ([name, text]) => [html("td", {}, name), html("td", { colspan: 2 }, html("code", {}, text ?? "..."))];
  function result(value) {
    const readers = side ? sides[side]().readers(value) : [];
    const readBy = readers.length > 0 && html("div", {}, faint("read by "), listed(readers, 4, (reader) => nodeLink(reader, side)));
    return cells("result", [values[value].name, readBy], typeOf(values[value]));
  }
  const rows = [listed(operandsOf(use), MOST_ROWS, operand, "tr"), listed(Object.entries(node.attributes), 30, attribute, "tr"), listed(node.outputs, 6, result, "tr")];
  return html("table", { class: "details" }, html("tbody", {}, rows));
}
