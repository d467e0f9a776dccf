// A fragment of the graph, drawn in layers from its inputs down to its results.

const MOST_NODES = 60;
const MOST_INPUTS = 12; // of one node
const LETTER = 6.35;
const LINE = 13.5;
const GAP = { across: 12, down: 20 };

const typeOf = (value) => `${value.type ?? "?"}[${value.shape?.join(",") ?? "..."}]`;
const keepStart = (text, most = 34) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const keepEnd = (text, most = 22) => (text.length > most ? `…${text.slice(1 - most)}` : text);

// `uses` are nodes with their inputs, and `results` are values. A click on a node calls `onPick` with its name.
function drawFragment(report, uses, results, onPick) {
  const layers = arrange(boxesOf(report, uses.slice(0, MOST_NODES), results));
  const { width, height } = position(layers);
  const boxes = layers.flat();
  return [
    svg(
      "svg",
      { width, height, role: "img" },
      boxes.map((box) => box.parents.map((parent) => drawEdge(parent, box))),
      boxes.filter((box) => box.lines.length).map((box) => drawBox(box, onPick)),
    ),
    uses.length > MOST_NODES && html("p", { class: "faint" }, `and ${counted(uses.length - MOST_NODES, "more node")}`),
  ];
}

// A box for each node, with its constants written inside it, and one for each value that comes from outside.
function boxesOf({ nodes, values }, uses, results) {
  const sources = new Map();
  const boxes = [];
  const add = (box) => boxes[boxes.push({ parents: [], ...box }) - 1];

  function sourceOf(index) {
    if (!sources.has(index)) {
      const value = values[index];
      const label = value.constant ? keepStart(value.literal ?? "constant") : keepEnd(value.name || "value");
      sources.set(index, add({ lines: [label, keepStart(typeOf(value))], title: `${value.name}: ${typeOf(value)}` }));
    }
    return sources.get(index);
  }

  const operands = uses.map((use) => use.inputs.filter((index) => index !== null).slice(0, MOST_INPUTS));
  const nodeBoxes = uses.map((use, place) => {
    const node = nodes[use.node];
    const constants = operands[place].map((index) => values[index]).filter((value) => value.constant);
    const details = [
      ...Object.entries(node.attributes).map(([name, text]) => `${name}=${text ?? "..."}`),
      ...constants.map((value) => value.literal ?? `const ${typeOf(value)}`),
      ...node.outputs.slice(0, 3).map((index) => `→ ${typeOf(values[index])}`),
    ];
    const lines = [node.op, ...details].map((line) => keepStart(line));
    const box = add({ name: node.name, lines, title: [node.name, ...details].join("\n") });
    node.outputs.forEach((index) => sources.set(index, box));
    return box;
  });
  nodeBoxes.forEach((box, place) => {
    box.parents = [...new Set(operands[place].filter((index) => !values[index].constant).map(sourceOf))];
  });
  results.slice(0, MOST_INPUTS).forEach(sourceOf);
  return boxes;
}

// Each box goes as low as its readers allow. An edge across a layer gets an empty box there, to pass between the others.
function arrange(boxes) {
  function lift(box, level) {
    if (box.level >= level || level > boxes.length) return;
    box.level = level;
    box.parents.forEach((parent) => lift(parent, level + 1));
  }
  boxes.forEach((box) => lift(box, 0));

  const layers = [boxes.filter((box) => box.level === 0)];
  while (layers[0].length && layers.length <= boxes.length) {
    const above = new Map();
    for (const box of layers[0]) {
      box.parents = box.parents.map((parent) => {
        if (!above.has(parent)) above.set(parent, parent.level > layers.length ? { lines: [], parents: [parent] } : parent);
        return above.get(parent);
      });
    }
    layers.unshift([...above.values()]);
  }
  return layers.filter((layer) => layer.length);
}

function position(layers) {
  let y = 2;
  const widths = layers.map((layer) => {
    let x = 0;
    for (const box of layer) {
      const letters = box.lines.map((line, index) => line.length * (index || !box.name ? 1 : 1.15));
      box.width = box.lines.length ? Math.max(...letters) * LETTER + 16 : 8;
      box.height = box.lines.length * LINE + 9;
      box.x = x + box.width / 2;
      x += box.width + GAP.across;
    }
    const tallest = Math.max(...layer.map((box) => box.height));
    for (const box of layer) Object.assign(box, { y, bottom: y + tallest });
    y += tallest + GAP.down;
    return x - GAP.across;
  });
  const width = Math.max(0, ...widths) + 4;
  layers.forEach((layer, index) => layer.forEach((box) => (box.x += (width - widths[index]) / 2)));
  return { width, height: Math.max(y - GAP.down + 2, 0) };
}

function drawEdge(from, to) {
  const x = to.x + (to.parents.length > 1 ? Math.max(-to.width / 3, Math.min(to.width / 3, (from.x - to.x) / 2)) : 0);
  const start = from.lines.length ? from.y + from.height : from.y;
  const end = to.lines.length ? to.y - 4 : to.y;
  const middle = (from.bottom + end) / 2;
  return [
    svg("path", { d: `M${from.x},${start} V${from.bottom} C${from.x},${middle} ${x},${middle} ${x},${end}` }),
    to.lines.length > 0 && svg("path", { class: "arrow", d: `M${x},${to.y} l-3,-5 h6 z` }),
  ];
}

function drawBox(box, onPick) {
  const { x, y, width, height, name } = box;
  return svg(
    "g",
    name ? { class: "node", click: () => onPick(name) } : {},
    svg("title", {}, box.title),
    svg("rect", { x: x - width / 2, y, width, height, rx: name ? 5 : 12 }),
    box.lines.map((line, index) => svg("text", { x, y: y + 1.5 + LINE * (index + 1) }, line)),
  );
}
