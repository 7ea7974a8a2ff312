// What the charts of a clock and of a rule's latencies show.

import { extentOf, Series } from "./series.js";
import { commas, counted, roughly } from "./time.js";

const signed = (ns) => (ns === null ? "open" : `${ns > 0 ? "+" : ""}${commas(Math.round(ns))} ns`);
const plainly = (ns) => signed(ns).replace("+", "");

function sizeAt(layers, share) {
  const sizes = layers.flatMap((layer) => layer.values.map(Math.abs)).sort((a, b) => a - b);
  return sizes[Math.round(share * (sizes.length - 1))] ?? 0;
}

// Wide enough for nearly all of the band and, unless that would dwarf it, most of the evidence.
function aroundEstimate(layers) {
  const bands = layers.filter((layer) => layer.kind === "band");
  const band = Math.max(sizeAt(bands, 0.95), 1);
  const evidence = sizeAt(
    layers.filter((layer) => layer.kind === "dots"),
    0.6,
  );
  const reach = 1.3 * Math.max(band, bands.some((layer) => layer.isOpen) ? evidence : Math.min(evidence, 3 * band));
  return [-reach, reach];
}

function evidenceLayers(rows, kind, colour, name) {
  return ["before", "after"].map((side, column) => {
    const own = rows.filter((row) => row[column + 1] !== null);
    const describe = (ns) => `${name}: the reference, read ${side} the counter, is at ${signed(ns)}`;
    return { kind, colour, describe, x: own.map(([x]) => x), y: own.map((row) => row[column + 1]) };
  });
}

// The band is far too thin to see beside the offset, so the last panel takes the estimate away.
export function clockChart(root, { origin, stretches, used, rejected, cuts }) {
  const lines = (name) => stretches.map((own) => ({ kind: "line", colour: "events", x: own.time, y: own[name] }));
  const bands = (side) =>
    stretches.map((own) => ({
      kind: "band",
      colour: "band",
      x: own.time,
      y: side(own, "below"),
      top: side(own, "above"),
    }));
  const beside = (own, side) => own[side].map((ns, row) => (ns === null ? null : ns + own.offset[row]));
  const readings = stretches.flatMap(({ time, offset, rate, below, above }) =>
    time.map((x, row) => [
      x,
      `offset ${signed(offset[row])}, rate ${rate[row]?.toFixed(3)} ppm\n` +
        `bounds ${signed(below[row])} to ${signed(above[row])} from the estimate`,
    ]),
  );
  const panels = [
    { title: "Offset, since the start", share: 0.28, layers: [...bands(beside), ...lines("offset")] },
    { title: "Rate, against nominal", share: 0.26, unit: "ppm", layers: lines("rate") },
    {
      title: "Bounds and evidence, less the estimate",
      share: 0.46,
      scale: aroundEstimate,
      levels: [[0, "events"]],
      layers: [
        ...bands((own, side) => own[side]),
        ...evidenceLayers(used, "dots", "faint", "evidence"),
        ...evidenceLayers(rejected, "crosses", "fault", "rejected"),
      ],
    },
  ];
  readings.sort(([a], [b]) => a - b);
  return new Series(root, { origin, panels, readings, stripes: cuts, hasCaption: true });
}

export function latencyChart(root, { origin, budget, time, count, low, median, high, least, most }) {
  const readings = time.map((x, row) => {
    const bounds =
      least[row] === most[row] && most[row] !== null ? "" : `, bounds ${plainly(least[row])} to ${plainly(most[row])}`;
    const spread = `\n${counted(count[row], "pair")}, from ${roughly(low[row])} to ${roughly(high[row])}`;
    return [x, `${count[row] > 1 ? "median " : ""}${plainly(median[row])}${bounds}${count[row] > 1 ? spread : ""}`];
  });
  const layers = count.some((each) => each > 1)
    ? [
        { kind: "band", colour: "band", x: time, y: low, top: high },
        { kind: "line", colour: "events", x: time, y: median },
      ]
    : [{ kind: "dots", colour: "events", x: time, y: median }];
  const levels = [[0, "fault"], ...(budget === null ? [] : [[budget, "ink"]])];
  const scale = (shown) => extentOf([0, ...shown.flatMap((layer) => layer.values)]);
  return new Series(root, { origin, readings, panels: [{ share: 1, layers, levels, scale }] });
}
