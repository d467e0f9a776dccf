// Some nodes as boxes and arrows, which dagre lays out from the inputs down.

const MOST_NODES = 60;
const MOST_CHARACTERS = 400; // of one row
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
  const words = text.slice(0, MOST_CHARACTERS).match(/[^ /]*[ /]?/g);
  for (const piece of words.flatMap((word) => (widthOf(word) > WIDEST ? [...word] : word))) {
    if (lines.at(-1) && widthOf(lines.at(-1) + piece) > WIDEST) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return text.length > MOST_CHARACTERS ? [...lines, "…"] : lines;
}

// `uses` are nodes with their inputs, and `results` are values to show even if no node here touches them.
function drawGraph(uses, results, look) {
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 16, ranksep: 26, marginx: 6, marginy: 6 });
  const sources = new Map(); // the key of the box that each value comes from

  function addBox(key, box) {
    const [title, rows] = [wrapped(box.title), box.rows.flatMap(wrapped)];
    const width = Math.max(...[...title, ...rows].map(widthOf)) + 16;
    const height = (title.length + rows.length) * LINE + 9;
    graph.setNode(key, { ...box, key, title, rows, width, height });
    return key;
  }
  function sourceOf(value) {
    if (!sources.has(value)) sources.set(value, addBox(`value-${value}`, valueBox(value, look)));
    return sources.get(value);
  }
  function addArrows(use) {
    const hasArrow = ({ value }, place) => !values[value].constant && (place < MOST_ROWS || sources.has(value));
    const arrows = operandsOf(use).filter(hasArrow);
    for (const [source, operands] of grouped(arrows, ({ value }) => sourceOf(value))) {
      const labels = operands.slice(0, MOST_ROWS).map((operand) => arrowLabel(operand, arrows.length > 1));
      const label = labels.join(", ");
      const room = { width: widthOf(label), height: label ? LINE : 0 };
      graph.setEdge(source, `node-${use.node}`, { label, labelpos: "c", ...room });
    }
  }

  for (const use of uses) {
    const key = addBox(`node-${use.node}`, nodeBox(use, look));
    for (const value of nodes[use.node].outputs) sources.set(value, key);
  }
  uses.forEach(addArrows);
  results.slice(0, MOST_ROWS).forEach(sourceOf);
  dagre.layout(graph);

  const boxes = graph.nodes().map((key) => graph.node(key));
  boxes.sort((a, b) => a.y - b.y || a.x - b.x); // the order in which Tab reaches them
  const edges = graph.edges().map((edge) => graph.edge(edge));
  const [width, height] = [graph.graph().width, graph.graph().height].map((length) => (length > 0 ? length : 1));
  return { width, height, parts: [edges.map(drawEdge), boxes.map(drawBox)] };
}

// A line with rounded bends, its head and its label.
function drawEdge({ points, label, x, y }) {
  const at = (point) => `${point.x},${point.y}`;
  const middle = (point, next) => at({ x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 });
  const bends = points.slice(1, -1).map((point, index) => `Q${at(point)} ${middle(point, points[index + 2])}`);
  const [last, end] = points.slice(-2);
  const angle = (Math.atan2(end.y - last.y, end.x - last.x) * 180) / Math.PI;
  return [
    svg("path", { d: `M${at(points[0])} L${middle(points[0], points[1])} ${bends.join(" ")} L${at(end)}` }),
    svg("path", { class: "arrow", d: "M0,0 l-6,-3 v6 z", transform: `translate(${at(end)}) rotate(${angle})` }),
    label && svg("text", { class: "role", x, y: y + 4 }, label),
  ];
}

function drawBox({ key, x, y, width, height, title, rows, classes, name, target, radius }) {
  const top = y - height / 2;
  function line(text, index) {
    return svg("text", { class: index < title.length && "title", x, y: top + 1 + LINE * (index + 1) }, text);
  }
  return svg(
    "a",
    { href: address(target), class: classes, "aria-label": name, "data-key": key, draggable: "false" },
    svg("title", {}, name),
    svg("rect", { x: x - width / 2, y: top, width, height, rx: radius }),
    [...title, ...rows].map(line),
  );
}
