// Colours, strokes and axes.

import { element } from "./dom.js";
import { inSeconds, roundedDown, SECOND, unitOf } from "./time.js";

const COLOUR_NAMES =
  "ink faint rule card stripe fault unexplained loss benign good events band packets lost doubt match".split(" ");

export const colours = {};

export function readColours() {
  const probe = document.body.appendChild(element("i", {}));
  for (const name of COLOUR_NAMES) {
    probe.style.color = `var(--${name})`;
    colours[name] = getComputedStyle(probe).color;
  }
  probe.remove();
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function box(context, colour, left, top, width, height) {
  context.fillStyle = colour;
  context.fillRect(left, top, width, height);
}

export function polygon(context, colour, points) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.fillStyle = colour;
  context.fill();
}

export function stroke(context, colour, points, width = 1.5, dashes = []) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.setLineDash(dashes);
  context.stroke();
  context.setLineDash([]);
}

export function disc(context, colour, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = colour;
  context.fill();
}

export function setFont(context, isBold) {
  context.font = `${isBold ? 600 : 400} 12px system-ui, sans-serif`;
}

// A halo keeps it legible where lines cross it.
export function write(context, text, x, y, { colour = colours.faint, align = "left", isBold, halo } = {}) {
  setFont(context, isBold);
  Object.assign(context, { textAlign: align, fillStyle: colour });
  if (halo) {
    Object.assign(context, { strokeStyle: halo, lineWidth: 4, lineJoin: "round" });
    context.strokeText(text, x, y);
  }
  context.fillText(text, x, y);
}

// Names of streams differ at their ends, so it is the start that goes.
export function fitted(context, text, width) {
  let kept = text.slice(-200);
  for (let used = context.measureText(kept).width; used > width && kept.length > 2; ) {
    kept = `…${kept.slice(-Math.max(Math.floor((kept.length * width) / used) - 2, 1))}`;
    used = context.measureText(kept).width;
  }
  return kept;
}

export function clipped(context, left, top, width, height, paint) {
  context.save();
  context.beginPath();
  context.rect(left, top, width, height);
  context.clip();
  paint();
  context.restore();
}

export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((times) => times * power).find((step) => step >= least);
}

// Ticks at round times. They count from `base`: a round time just before them, or else one near `zero`.
export function timeTicks(span, width, zero) {
  const step = Math.max(roundStep((span.length * 62) / width), 1);
  const [size, unit] = unitOf(step * 10);
  const whole = BigInt(Math.round(step));
  const base =
    size < 1e9
      ? roundedDown(span.origin, BigInt(size * 1000))
      : zero >= 0n && zero < 100n * SECOND
        ? 0n
        : roundedDown(zero, SECOND);
  const ticks = [];
  for (let ns = base + roundedDown(span.origin - base, whole) + whole; span.elapsed(ns) < span.length; ns += whole) {
    ticks.push([span.elapsed(ns) / span.length, `${Number(ns - base) / size} ${unit}`]);
  }
  return { ticks, caption: `after ${inSeconds(base).replace(/\.?(000)+$/, "")} s` };
}
