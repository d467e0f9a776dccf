// A frame around a drawing, in which one pans by dragging or with the arrow keys, and zooms with the wheel or + and -.

const ZOOM = 1.25;
const NARROWEST = 60; // the least of a drawing that the frame shows
const LEAST_DRAG = 4; // pixels; a shorter one is a click
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const centreOf = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 });

function isWithin(element, frame) {
  const [inner, outer] = [element.getBoundingClientRect(), frame.getBoundingClientRect()];
  const fitsAcross = inner.left >= outer.left && inner.right <= outer.right;
  return fitsAcross && inner.top >= outer.top && inner.bottom <= outer.bottom;
}

// A drawing that is smaller than `least` is not enlarged to fill the frame.
function viewport(drawing, kind, caption, least = { width: 0, height: 0 }) {
  const [width, height] = [Math.max(drawing.width, least.width), Math.max(drawing.height, least.height)];
  const whole = { x: (drawing.width - width) / 2, y: (drawing.height - height) / 2, width, height };
  const canvas = svg("svg", { width, height, tabindex: 0, role: "group", "aria-label": "Drawing" }, drawing.parts);
  let shown = whole;
  let grip = null; // the point of the drawing at which the pointer went down
  let isDragging = false;

  function show(box) {
    shown = box;
    canvas.setAttribute("viewBox", `${box.x} ${box.y} ${box.width} ${box.height}`);
  }
  function pan(dx, dy) {
    show({ ...shown, x: shown.x + dx, y: shown.y + dy });
  }
  function zoom(factor, { x, y } = centreOf(shown)) {
    const size = { width: shown.width / factor, height: shown.height / factor };
    if (factor > 1 ? size.width < NARROWEST : size.width > 8 * width) return;
    show({ x: x - (x - shown.x) / factor, y: y - (y - shown.y) / factor, ...size });
  }
  function pointOf(event) {
    return new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
  }

  fill(canvas, {
    wheel(event) {
      if (kind !== "model" && !event.ctrlKey) return; // over a firing, the wheel scrolls the page
      event.preventDefault();
      zoom(event.deltaY < 0 ? ZOOM : 1 / ZOOM, pointOf(event));
    },
    pointerdown(event) {
      [grip, isDragging] = [pointOf(event), false];
    },
    pointerup() {
      grip = null;
    },
    pointermove(event) {
      if (!grip || !event.buttons) return;
      const point = pointOf(event);
      const [dx, dy] = [grip.x - point.x, grip.y - point.y];
      isDragging ||= Math.hypot(dx, dy) * canvas.getScreenCTM().a > LEAST_DRAG;
      if (!isDragging) return;
      canvas.setPointerCapture(event.pointerId);
      pan(dx, dy);
    },
    dragstart: (event) => event.preventDefault(),
    keydown(event) {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key in ARROWS) pan(...ARROWS[event.key].map((sign) => (sign * shown.width) / 10));
      else if (["+", "=", "-"].includes(event.key)) zoom(event.key === "-" ? 1 / ZOOM : ZOOM);
      else return;
      event.preventDefault();
    },
    focusin({ target }) {
      if (target === canvas || !target.matches(":focus-visible") || isWithin(target, canvas)) return;
      const [from, to] = [centreOf(shown), centreOf(target.getBBox())];
      pan(to.x - from.x, to.y - from.y);
    },
  });

  show(whole);
  const button = (label, text, click) => html("button", { "aria-label": label, title: label, click }, text);
  const buttons = [
    button("zoom in", "+", () => zoom(ZOOM)),
    button("zoom out", "−", () => zoom(1 / ZOOM)),
    button("show all", "fit", () => show(whole)),
  ];
  const controls = html("figcaption", { class: "controls" }, html("span", {}, caption), buttons);
  return html("figure", { class: kind }, controls, canvas);
}
