// What surrounds the events in their view: the lanes' names, the time axis, and the findings' pins.

import { box, clamp, colours, fitted, polygon, setFont, write } from "./canvas.js";
import { Span } from "./range.js";

export const AXIS_PIXELS = 42;

export function paintLaneLabel(view, context, { lane: { label, note }, number, top, ground }) {
  const colour = view.lit?.includes(number) ? colours.events : colours.ink;
  setFont(context, true);
  const text = fitted(context, label, (view.left || view.width / 2) - 16);
  if (!view.left) return write(context, text, 6, top + 14, { colour, isBold: true, halo: ground });
  write(context, text, 8, top + view.laneHeight / 2 - 3, { colour, isBold: true });
  setFont(context);
  write(
    context,
    context.measureText(note).width > view.left - 12 ? note.split(", ")[0] : note,
    8,
    top + view.laneHeight / 2 + 12,
  );
  box(context, colours.rule, view.left - 1, top, 1, view.laneHeight);
  view.areas.push({ left: 0, right: view.left, top, bottom: top + view.laneHeight, text: () => `${label}\n${note}` });
}

// A strip along the top shows which part of the whole is in view, and which parts are embedded.
export function paintAxis(view, context, { ticks, caption }) {
  box(context, colours.card, 0, 0, view.width, AXIS_PIXELS);
  box(context, colours.rule, 0, AXIS_PIXELS - 1, view.width, 1);
  const whole = Span.over(...view.islands[view.island], 0.012);
  const strip = (colour, begin, end, least) => {
    const [from, to] = [begin, end].map(
      (ns) => clamp(whole.elapsed(ns) / whole.length, 0, 1) * (view.plotWidth - least),
    );
    box(context, colour, view.left + from, 0, to - from + least, 4);
  };
  box(context, colours.rule, view.left, 0, view.plotWidth, 4);
  for (const sides of view.stretches ?? []) strip(colours.events, ...sides, 2);
  strip(view.stretches ? colours.band : colours.packets, view.span.at(0), view.span.at(1), 6);
  write(context, caption, 8, view.left && caption.length < 24 ? 35 : 18);
  for (const [share, text] of ticks.filter(([share]) => Math.min(share, 1 - share) * view.plotWidth > 22)) {
    write(context, text, view.left + share * view.plotWidth, 35, { align: "center" });
  }
}

// Those of some lanes, or else those of no one stream. The worst come first, and hide the rest.
export function paintPins(view, context, numbers) {
  const taken = new Set();
  for (const pin of view.times === "time" ? [...view.pins.filter((each) => each === view.target), ...view.pins] : []) {
    const [x, size] = [view.xOf(view.span.elapsed(pin.time)), pin === view.target ? 7 : 5];
    if (x < view.left || x > view.width) continue;
    const tops = numbers
      ? pin.lanes.filter((lane) => numbers.includes(lane)).map((lane) => view.topOf(lane))
      : pin.lanes.length
        ? []
        : [8];
    for (const y of tops.filter((top) => !taken.has(`${top} ${x >> 3}`))) {
      taken.add(`${y} ${x >> 3}`);
      polygon(context, pin.verdict === "mended" ? colours.good : colours[pin.verdict], [
        [x - size, y + 1],
        [x + size, y + 1],
        [x, y + 1 + 1.7 * size],
      ]);
      view.drawnPins.push({ x, y: y + 5, pin });
    }
  }
}
