// A frame around a drawing, in which one pans by dragging or with the arrow keys, and zooms with the wheel or + and -.

const ZOOM = 1.25;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// A drawing that is smaller than `least` is not enlarged to fill the frame.
function viewport(drawing, kind, caption, least = { width: 0, height: 0 }) {
  const [width, height] = [Math.max(drawing.width, least.width), Math.max(drawing.height, least.height)];
  const whole = { x: (drawing.width - width) / 2, y: (drawing.height - height) / 2, width, height };
  const canvas = svg("svg", { width, height, tabindex: 0, role: "group", "aria-label": "Drawing" }, drawing.parts);
  let [shown, grip, wasDragged] = [whole, null, false];

  function show(box) {
    shown = box;
    canvas.setAttribute("viewBox", `${box.x} ${box.y} ${box.width} ${box.height}`);
  }
  const pan = (dx, dy) => show({ ...shown, x: shown.x + dx, y: shown.y + dy });
  function zoom(factor, { x, y } = { x: shown.x + shown.width / 2, y: shown.y + shown.height / 2 }) {
    if (shown.width / factor < 60 || shown.width / factor > 8 * width) return;
    show({ x: x - (x - shown.x) / factor, y: y - (y - shown.y) / factor, width: shown.width / factor, height: shown.height / factor });
  }
  const pointOf = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());

  fill(canvas, {
    wheel(event) {
      if (kind !== "model" && !event.ctrlKey) return; // over a firing, the wheel scrolls the page
      event.preventDefault();
      zoom(event.deltaY < 0 ? ZOOM : 1 / ZOOM, pointOf(event));
    },
    pointerdown(event) {
      [grip, wasDragged] = [pointOf(event), false];
    },
    pointermove(event) {
      if (!grip || !event.buttons) return;
      const point = pointOf(event);
      wasDragged ||= Math.hypot(point.x - grip.x, point.y - grip.y) * canvas.getScreenCTM().a > 4;
      if (!wasDragged) return;
      canvas.setPointerCapture(event.pointerId);
      pan(grip.x - point.x, grip.y - point.y);
    },
    dragstart: (event) => event.preventDefault(),
    keydown(event) {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key in ARROWS) pan(...ARROWS[event.key].map((sign) => (sign * shown.width) / 10));
      else if ("+=-".includes(event.key)) zoom(event.key === "-" ? 1 / ZOOM : ZOOM);
      else return;
      event.preventDefault();
    },
    focusin({ target }) {
      if (target === canvas || !target.matches(":focus-visible")) return;
      const [box, frame] = [target, canvas].map((element) => element.getBoundingClientRect());
      if (box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom) return;
      const place = target.getBBox();
      show({ ...shown, x: place.x + (place.width - shown.width) / 2, y: place.y + (place.height - shown.height) / 2 });
    },
  }, []);

  show(whole);
  const button = (label, text, click) => html("button", { "aria-label": label, title: label, click }, text);
  const buttons = [button("zoom in", "+", () => zoom(ZOOM)), button("zoom out", "−", () => zoom(1 / ZOOM)), button("show all", "fit", () => show(whole))];
  return html("figure", { class: kind }, html("figcaption", { class: "controls" }, html("span", {}, caption), buttons), canvas);
}
