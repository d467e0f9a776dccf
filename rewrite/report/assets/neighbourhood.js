// The drawing of a part of one side, with the tabs that choose the side and how far the drawing reaches.

const DEPTHS = [1, 2, 3, 5, 8];
const USUAL_DEPTH = 2;
const FRAME = { width: 560, height: 420 };

// `here` is the address of this view, and `across` that of the same place on the other side.
function neighbourhood(starts, wantedDepth, here, across) {
  const { side } = here;
  const depth = DEPTHS.find((each) => `${each}` === wantedDepth);
  const uses = sides[side]().around(starts, depth ?? USUAL_DEPTH, MOST_NODES);
  const drawn = new Set(uses.map((use) => use.node));
  const change = side === "before" ? "removed" : "added";

  const isChanged = (node) => !sides[otherSide(side)]().uses.has(node) && !counterparts().has(node);
  const classOf = (node) => joined([isChanged(node) && change, node === here.node && "chosen"], " ");
  const drawing = drawGraph(uses, [], { side, depth, classOf, remarkOn: (node) => undrawnReaders(node, side, drawn) });
  const legend = [
    html("span", { class: `key ${change}` }, `■ ${isDiff ? "differs" : change}`),
    uses.some((use) => nodes[use.node].illegal) && html("span", { class: "key illegal" }, "▢ illegal"),
  ];
  const tabs = [
    SIDES.map((each) => tab({ ...(each === side ? here : across), depth }, SIDE_NAMES[each], each === side)),
    faint("steps"),
    DEPTHS.map((each) => tab({ ...here, depth: each }, `${each}`, each === (depth ?? USUAL_DEPTH))),
  ];
  return [html("div", { class: "controls" }, tabs), viewport(drawing, "model", legend, FRAME)];
}

// The model's outputs among a node's results, and how many of its readers the drawing leaves out.
function undrawnReaders(node, side, drawn) {
  const model = sides[side]();
  const outputs = nodes[node].outputs.filter((value) => model.outputs.includes(value));
  const hidden = model.successors(node).filter((reader) => !drawn.has(reader)).length;
  const remarks = outputs.map((value) => `output ${valueOn(side, value).name}`);
  return joined([...remarks, hidden > 0 && `↓ ${counted(hidden, "further reader")}`], ", ");
}

function tab(settings, text, isCurrent) {
  const state = { "aria-current": isCurrent && "true", "data-key": `tab-${text}` };
  return html("a", { class: "tab", href: address(settings), ...state }, text);
}
