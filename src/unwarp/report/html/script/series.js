// Panels of bands, lines and dots over one time axis. Each is scaled to what is in view.
//
// A panel is { title, share, unit, layers, scale }. A layer is { kind, colour, x, y }, where a band
// also has `top`; x counts nanoseconds from the chart's origin, and null is an open side.

import {
  box,
  clamp,
  clipped,
  colours,
  disc,
  fitted,
  polygon,
  roundStep,
  setFont,
  stroke,
  timeTicks,
  write,
} from "./canvas.js";
import { Plot } from "./plot.js";
import { Span } from "./range.js";
import { inSeconds, unitOf } from "./time.js";

const [TITLE_PIXELS, TICK_PIXELS] = [24, 20];

// The points from `from` to `to`. A line is cut at both, so that it shows between two points too.
function within({ kind, x }, values, from, to) {
  const points = [];
  x.forEach((at, row) => {
    for (const edge of kind === "band" || kind === "line" ? [from, to] : []) {
      if (!(x[row - 1] < edge && edge < at)) continue;
      const [before, after] = [values[row - 1], values[row]];
      const share = (edge - x[row - 1]) / (at - x[row - 1]);
      points.push([edge, before === null || after === null ? null : before + share * (after - before)]);
    }
    if (at >= from && at <= to) points.push([at, values[row]]);
  });
  return points;
}

export function extentOf(values) {
  return values.reduce(([low, high], each) => [Math.min(low, each), Math.max(high, each)], [Infinity, -Infinity]);
}

function valueTicks([low, high], height, unit) {
  const step = roundStep(((high - low) * 24) / height);
  const [size, name] = unit ? [1, unit] : unitOf(Math.max(-low, high));
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high && ticks.length < 20; count++) {
    ticks.push([count * step, `${Number(((count * step) / size).toPrecision(10))} ${name}`]);
  }
  return ticks;
}

function paintDots(context, { kind, colour }, points, top, bottom) {
  for (const [x, y] of points) {
    const [edge, inwards] = y < top ? [top, 5] : [bottom, -5];
    if (y < top || y > bottom) {
      polygon(context, colour, [
        [x, edge],
        [x - 3, edge + inwards],
        [x + 3, edge + inwards],
      ]);
    } else if (kind === "dots") {
      disc(context, colour, x, y, 1.8);
    } else {
      for (const side of [-4, 4])
        stroke(
          context,
          colour,
          [
            [x - 4, y - side],
            [x + 4, y + side],
          ],
          2,
        );
    }
  }
}

export class Series extends Plot {
  // `readings` are [x, text], in order. `stripes` are [from, to, text].
  constructor(root, { origin, panels, readings, stripes = [], hasCaption = false }) {
    super(root);
    Object.assign(this, { origin: BigInt(origin), panels, readings, stripes, hasCaption, cursor: -1 });
    this.span = this.whole();
    this.canvas.addEventListener("dblclick", () => this.go(this.whole()));
  }

  whole() {
    const [from, to] = [this.readings[0][0], this.readings.at(-1)[0]];
    return Span.over(this.origin + BigInt(from), this.origin + BigInt(to), 0.015);
  }

  xAt(x) {
    return this.xOf(this.span.elapsed(this.origin) + x);
  }

  paint(context) {
    const from = -this.span.elapsed(this.origin);
    const room = this.height - TICK_PIXELS * (this.hasCaption ? 2 : 1);
    let bottom = 0;
    this.shown = this.panels.map((panel) => {
      const top = bottom + (panel.title ? TITLE_PIXELS : 6);
      bottom += panel.share * room;
      const layers = panel.layers.map((layer) => {
        const sides = [layer.y, layer.top ?? []];
        const [points, tops] = sides.map((own) =>
          own.length ? within(layer, own, from, from + this.span.length) : [],
        );
        const values = [...points, ...tops].map(([, value]) => value);
        return {
          ...layer,
          points,
          tops,
          values: values.filter((each) => each !== null),
          isOpen: values.includes(null),
        };
      });
      const [low, high] = panel.scale?.(layers) ?? extentOf(layers.flatMap((layer) => layer.values));
      const spare = (high - low) / 12 || Math.abs(high) / 1000 || 1;
      const scale = low <= high ? [low - spare, high + spare] : [-1, 1];
      return { panel, layers, top, bottom, scale, ticks: valueTicks(scale, bottom - top, panel.unit) };
    });
    setFont(context);
    const widths = this.shown.flatMap(({ ticks }) => ticks.map(([, text]) => context.measureText(text).width));
    this.left = Math.max(this.left, Math.max(...widths) + 10);
    const { ticks, caption } = timeTicks(this.span, this.plotWidth, this.origin);
    for (const [share, text] of ticks.filter(([share]) => (1 - share) * this.plotWidth > 18)) {
      write(context, text, this.left + share * this.plotWidth, room + 15, { align: "center" });
    }
    if (this.hasCaption) write(context, caption, this.width, room + 33, { align: "right" });
    for (const shown of this.shown) this.paintPanel(context, shown);
  }

  paintPanel(context, { panel, layers, top, bottom, scale: [low, high], ticks }) {
    const yOf = (value) => clamp(bottom - ((value - low) / (high - low)) * (bottom - top), top - 1e4, bottom + 1e4);
    const placed = (points, ifOpen) => points.map(([x, value]) => [this.xAt(x), value === null ? ifOpen : yOf(value)]);
    setFont(context, true);
    if (panel.title)
      write(context, fitted(context, panel.title, this.width), 0, top - 7, { colour: colours.ink, isBold: true });
    box(context, colours.stripe, this.left, top, this.plotWidth, bottom - top);
    for (const [value, text] of ticks) {
      box(context, colours.rule, this.left, Math.round(yOf(value)), this.plotWidth, 1);
      write(context, text, this.left - 6, clamp(yOf(value) + 4, top + 7, bottom + 2), { align: "right" });
    }
    clipped(context, this.left, top, this.plotWidth, bottom - top, () => {
      for (const [from, to] of this.stripes) {
        const [left, right] = [from, to].map((x) => clamp(this.xAt(x), 0, this.width + 2)).sort((a, b) => a - b);
        box(context, colours.doubt, left, top, right - left, bottom - top);
        for (const x of [left, right]) box(context, colours.unexplained, x, top, 1, bottom - top);
      }
      for (const layer of layers) {
        const [colour, points] = [colours[layer.colour], placed(layer.points, bottom)];
        if (layer.kind === "band") polygon(context, colour, [...points, ...placed(layer.tops, top).reverse()]);
        else if (layer.kind === "line") stroke(context, colour, points);
        else paintDots(context, { ...layer, colour }, points, top, bottom);
      }
      for (const [value, colour] of panel.levels ?? []) {
        stroke(
          context,
          colours[colour],
          [
            [this.left, yOf(value)],
            [this.width, yOf(value)],
          ],
          1,
          [4, 3],
        );
      }
    });
  }

  reading(row) {
    const [x, text] = this.readings[row];
    const here = this.stripes.filter(([from, to]) => Math.min(from, to) <= x && x <= Math.max(from, to));
    return [`at ${inSeconds(this.origin + BigInt(x))}`, text, ...here.map((stripe) => stripe[2])].join("\n");
  }

  probe(x, y) {
    const distance = (at) => Math.abs(this.xAt(at) - x);
    const nearest = this.readings.reduce(
      (best, [at], row) => (distance(at) < distance(this.readings[best][0]) ? row : best),
      0,
    );
    const {
      layers,
      top,
      bottom,
      scale: [low, high],
    } = this.shown.find((each) => y <= each.bottom) ?? this.shown.at(-1);
    const miss = (at, value) =>
      Math.hypot(distance(at), clamp(bottom - ((value - low) / (high - low)) * (bottom - top), top, bottom) - y);
    const dots = layers.flatMap((layer) =>
      layer.describe
        ? layer.points.filter((point) => miss(...point) < 5).map(([, value]) => layer.describe(value))
        : [],
    );
    return [this.reading(nearest), ...dots.slice(0, 2)].join("\n");
  }

  step(direction) {
    const isInView = ([x]) => this.xAt(x) >= this.left && this.xAt(x) <= this.width;
    const stays = this.cursor >= 0 && isInView(this.readings[this.cursor]);
    this.cursor = clamp(
      stays ? this.cursor + direction : this.readings.findIndex(isInView),
      0,
      this.readings.length - 1,
    );
    const reading = this.readings[this.cursor];
    if (!isInView(reading)) this.show(this.span.moved(this.shareAt(this.xAt(reading[0])) - 0.5));
    return { x: this.xAt(reading[0]), y: this.height / 2, text: this.reading(this.cursor) };
  }
}
