// A canvas over a stretch of time, which the pointer and the keyboard move, zoom and read.
//
// A subclass gives `whole()`, `paint(context)`, `probe(x, y)` for the text under the pointer, and
// `step(direction)`, which moves the keyboard's cursor and returns { x, y, text }.

import { box, clamp, colours } from "./canvas.js";
import { one } from "./dom.js";

const DRAG_PIXELS = 4;
const GESTURE_MS = 400; // turns of the wheel that follow each other sooner are undone as one

export const plots = [];

export class Plot {
  constructor(root) {
    Object.assign(this, { canvas: one("canvas", root), tip: one(".tip", root), history: [], pointers: new Map() });
    Object.assign(this, { left: 0, width: 0, height: 0, wheeledAt: -GESTURE_MS });
    plots.push(this);
    const actions = {
      in: () => this.go(this.span.zoomed(1 / 3)),
      out: () => this.go(this.span.zoomed(3)),
      back: () => this.back(),
      whole: () => this.go(this.whole()),
    };
    one(".zoom", root)?.addEventListener("click", ({ target }) => actions[target.dataset.do]?.());
    this.keys = {
      "+": actions.in,
      "=": actions.in,
      "-": actions.out,
      backspace: actions.back,
      home: actions.whole,
      arrowleft: () => this.show(this.span.moved(-0.15)),
      arrowright: () => this.show(this.span.moved(0.15)),
      n: () => this.tell(this.step(1)),
      p: () => this.tell(this.step(-1)),
      escape: () => {},
    };
    for (const type of ["keydown", "wheel", "pointerdown", "pointermove", "pointerup", "pointercancel"]) {
      this.canvas.addEventListener(type, (event) => this[type](event), { passive: false });
    }
    for (const type of ["pointerleave", "blur"]) this.canvas.addEventListener(type, () => this.tell(null));
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  get plotWidth() {
    return this.width - this.left;
  }

  xOf(elapsed) {
    return this.left + (elapsed / this.span.length) * this.plotWidth;
  }

  shareAt(x) {
    return (x - this.left) / this.plotWidth;
  }

  show(span) {
    this.span = span;
    this.tell(null);
    this.redraw();
  }

  // As `show`, but it can be undone.
  go(span) {
    this.history.push(this.span);
    this.show(span);
  }

  back() {
    this.show(this.history.pop() ?? this.whole());
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    const { canvas } = this;
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    if (!this.width || canvas.closest("details:not([open])")) return;
    const [width, height] = [this.width, this.height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    box(context, colours.card, 0, 0, this.width, this.height);
    this.paint(context);
    if (this.drag?.selects && this.drag.isMoving) {
      box(context, colours.band, this.drag.x, 0, this.drag.until - this.drag.x, this.height);
    }
  }

  tell(reading) {
    const { tip } = this;
    tip.hidden = !reading?.text;
    if (tip.hidden) return;
    tip.textContent = reading.text;
    const { left, top } = this.canvas.getBoundingClientRect();
    const [x, y] = [left + reading.x, top + reading.y];
    const isLow = y + 20 + tip.offsetHeight > innerHeight;
    tip.style.left = `${clamp(x + 12, 4, document.documentElement.clientWidth - tip.offsetWidth - 4)}px`;
    tip.style.top = `${isLow ? y - 12 - tip.offsetHeight : y + 18}px`;
  }

  keydown(event) {
    const act = !(event.ctrlKey || event.metaKey || event.altKey) && this.keys[event.key.toLowerCase()];
    if (!act) return;
    event.preventDefault();
    this.tell(null);
    act();
  }

  // A plain turn of the wheel is left to scroll the page.
  wheel(event) {
    const scale = event.deltaMode ? 30 : 1;
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    const zooms = event.ctrlKey || event.metaKey;
    if (!zooms && !event.shiftKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    if (event.timeStamp - this.wheeledAt > GESTURE_MS) this.history.push(this.span);
    this.wheeledAt = event.timeStamp;
    const factor = Math.exp(clamp((event.deltaY * scale) / 80, -0.8, 0.8));
    const share = clamp(this.shareAt(event.offsetX), 0, 1);
    this.show(zooms ? this.span.zoomed(factor, share) : this.span.moved((sideways * scale) / this.plotWidth));
  }

  pointerdown(event) {
    if (event.button) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event.offsetX);
    this.drag ??= { x: event.offsetX, until: event.offsetX, selects: event.shiftKey, isMoving: false };
  }

  pointermove({ pointerId, offsetX: x, offsetY: y }) {
    const { drag, pointers } = this;
    if (!pointers.has(pointerId)) return this.tell({ x, y, text: this.probe(x, y) });
    if (!drag.isMoving && Math.abs(x - drag.x) < DRAG_PIXELS) return;
    if (!drag.isMoving && !drag.selects) this.history.push(this.span);
    const before = pointers.get(pointerId);
    const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    pointers.set(pointerId, x);
    Object.assign(drag, { until: x, isMoving: true });
    if (drag.selects) return this.show(this.span);
    if (other === undefined) return this.show(this.span.moved((before - x) / this.plotWidth));
    const [was, is] = [before, x].map((each) => Math.max(Math.abs(each - other), 20));
    this.show(this.span.zoomed(was / is, this.shareAt(other)));
  }

  pointerup(event) {
    const { drag } = this;
    if (!this.pointers.has(event.pointerId)) return;
    this.pointercancel(event);
    if (!drag.isMoving) return this.click(event.offsetX, event.offsetY);
    const [from, to] = [drag.x, drag.until].map((x) => this.shareAt(x)).sort((a, b) => a - b);
    if (drag.selects) this.go(this.span.part(from, to));
  }

  pointercancel({ pointerId }) {
    this.pointers.delete(pointerId);
    if (!this.pointers.size) this.drag = null;
  }

  // A finger cannot hover.
  click(x, y) {
    this.tell({ x, y, text: this.probe(x, y) });
  }
}
