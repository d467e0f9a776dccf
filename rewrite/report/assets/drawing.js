// Some nodes as boxes and arrows, which dagre lays out from the inputs down.

const MOST_NODES = 60;
const MOST_ROWS = 12; // operands of one node
const WIDEST = 230; // a longer line wraps
const LINE = 14;

const ruler = lazily(() => {
  const context = document.createElement("canvas").getContext("2d");
  context.font = `bold 11px ${getComputedStyle(document.documentElement).getPropertyValue("--mono")}`;
  return context;
});
const widthOf = (text) => ruler().measureText(text).width;

// Lines that fit into a box. They break after a separator where there is one.
function wrapped(text) {
  const lines = [""];
  const words = text.slice(0, 400).match(/[^ /]*[ /]?/g);
  for (const piece of words.flatMap((word) => (widthOf(word) > WIDEST ? [...word] : word))) {
    if (lines.at(-1) && widthOf(lines.at(-1) + piece) > WIDEST) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return text.length > 400 ? [...lines, "…"] : lines;
}

// `uses` are nodes with their inputs, and `results` are values to show even if no node here touches them.
// `look` has the `side` that links lead to, and may have `classOf` and `remarkOn` for each node.
function drawGraph(uses, results, look) {
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 16, ranksep: 26, marginx: 6, marginy: 6 });
  const sources = new Map(uses.flatMap((use) => nodes[use.node].outputs.map((value) => [value, `node-${use.node}`])));

  function addBox(key, box) {
    const [title, rows] = [wrapped(box.title), box.rows.filter(Boolean).flatMap(wrapped)];
    const width = Math.max(...[...title, ...rows].map(widthOf)) + 16;
    graph.setNode(key, { ...box, key, title, rows, width, height: (title.length + rows.length) * LINE + 9 });
    return key;
  }
  function sourceOf(value) {
    if (!sources.has(value)) sources.set(value, addBox(`value-${value}`, valueBox(value, look)));
    return sources.get(value);
  }

  for (const use of uses) addBox(`node-${use.node}`, nodeBox(use, look));
  for (const use of uses) {
    const arrows = operandsOf(use).filter(({ value }, place) => !values[value].constant && (place < MOST_ROWS || sources.has(value)));
    for (const [source, operands] of grouped(arrows, ({ value }) => sourceOf(value))) {
      const label = operands.slice(0, MOST_ROWS).map((operand) => arrowLabel(operand, arrows.length > 1)).join(", ");
      graph.setEdge(source, `node-${use.node}`, { label, width: widthOf(label), height: label ? LINE : 0, labelpos: "c" });
    }
  }
  results.slice(0, MOST_ROWS).forEach(sourceOf);
  dagre.layout(graph);

  const boxes = graph.nodes().map((key) => graph.node(key)).sort((a, b) => a.y - b.y || a.x - b.x);
  const [width, height] = [graph.graph().width, graph.graph().height].map((length) => (length > 0 ? length : 1));
  return { width, height, parts: [graph.edges().map((edge) => drawEdge(graph.edge(edge))), boxes.map(drawBox)] };
}

// Each operand that is present, with its role, and then each result of the node's bodies.
function operandsOf(use) {
  const operands = use.inputs.map((value, slot) => ({ value, role: roleOf(nodes[use.node], slot) }));
  const fromBodies = Object.entries(use.bodies ?? {}).flatMap(([role, results]) => results.map((value) => ({ value, role })));
  return [...operands, ...fromBodies].filter(({ value }) => value !== null);
}

function arrowLabel({ value, role }, needsRole) {
  const siblings = nodes[producers().get(value)]?.outputs ?? [];
  return [siblings.length > 1 && `[${siblings.indexOf(value)}]`, needsRole && role].filter(Boolean).join(" → ");
}

// The operands are in their order. An arrow stands for one that comes from above.
function nodeBox(use, look) {
  const [node, operands] = [nodes[use.node], operandsOf(use)];
  const operandRow = ({ value, role }) => `${role}: ${values[value].constant ? constantText(values[value]) : "↓"}`;
  const hasConstant = operands.some(({ value }) => values[value].constant);
  const rows = [
    ...(hasConstant ? operands.slice(0, MOST_ROWS).map(operandRow) : []),
    operands.length > MOST_ROWS && `${number(operands.length)} operands in all`,
    ...Object.entries(node.attributes).map(([name, text]) => `${name}=${text ?? "..."}`),
    ...node.outputs.slice(0, 3).map((value) => `→ ${typeOf(values[value])}`),
    node.outputs.length > 3 && `${number(node.outputs.length)} results in all`,
    look.remarkOn?.(use.node),
  ];
  const classes = ["node", look.classOf?.(use.node), node.illegal && "illegal"].filter(Boolean);
  return { title: node.op, rows, classes, name: `${node.op} ${node.name}`, target: { node: use.node, side: look.side, depth: look.depth } };
}

function valueBox(index, look) {
  const value = values[index];
  const rows = [value.constant ? constantText(value) : typeOf(value)];
  const title = value.name || (value.constant ? "constant" : "value");
  return { title, rows, classes: ["value"], name: title, target: { ...valueSettings(index, look.side), depth: look.depth } };
}

function drawEdge({ points, label, x, y }) {
  const [before, end] = points.slice(-2);
  const middle = (point, next) => `${(point.x + next.x) / 2},${(point.y + next.y) / 2}`;
  const bends = points.slice(1, -1).map((point, index) => `Q${point.x},${point.y} ${middle(point, points[index + 2])}`);
  const angle = (Math.atan2(end.y - before.y, end.x - before.x) * 180) / Math.PI;
  return [
    svg("path", { d: `M${points[0].x},${points[0].y} L${middle(points[0], points[1])} ${bends.join(" ")} L${end.x},${end.y}` }),
    svg("path", { class: "arrow", d: "M0,0 l-6,-3 v6 z", transform: `translate(${end.x} ${end.y}) rotate(${angle})` }),
    label && svg("text", { class: "role", x, y: y + 4 }, label),
  ];
}

function drawBox({ key, x, y, width, height, title, rows, classes, name, target }) {
  const top = y - height / 2;
  const line = (text, index) => svg("text", { class: index < title.length && "title", x, y: top + 1 + LINE * (index + 1) }, text);
  return svg(
    "a",
    { href: address(target), class: classes.join(" "), "aria-label": name, "data-key": key, draggable: "false" },
    svg("title", {}, name),
    svg("rect", { x: x - width / 2, y: top, width, height, rx: classes.includes("node") ? 5 : 12 }),
    [...title, ...rows].map(line),
  );
}
