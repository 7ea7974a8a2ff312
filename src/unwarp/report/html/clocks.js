// A clock in three panels. The band is far too thin to see beside the offset, so the last
// panel takes the estimate away, and shows the band and the evidence around it.

const PANELS = [
  ["Offset: how far the counter, read at its nominal rate, has fallen behind since the start", [0.76, 0.95]],
  ["Rate: how fast the counter runs, against nominal", [0.5, 0.68]],
  ["Bounds and evidence, as distances from the estimate", [0, 0.42]],
];

// Wide enough for nearly all of the band and, unless that would dwarf it, most of the evidence.
function bandRange(clock) {
  const sizes = (values) => values.map((value) => (value === null ? null : Math.abs(value)));
  const sides = ["below", "above"].map((side) => clock.stretches.flatMap((stretch) => stretch[side]));
  const readings = [1, 2].map((field) => clock.used.map((row) => row[field]));
  const band = Math.max(...sides.map((side) => quantile(sizes(side), 0.9)), 1);
  const evidence = Math.max(...readings.map((side) => quantile(sizes(side), 0.6)));
  const open = sides.some((side) => side.includes(null));
  return { reach: 1.5 * Math.max(band, open ? evidence : Math.min(evidence, 3 * band)), open };
}

function evidenceTrace(rows, reach, name, marker) {
  const points = rows.flatMap(([time, before, after]) =>
    [[before, "before"], [after, "after"]].filter(([ns]) => ns !== null).map(([ns, side]) => ({ time, ns, side })));
  const edge = 0.96 * reach;
  return {
    name, yaxis: "y3", mode: "markers", hoverinfo: "text", showlegend: points.length > 0,
    x: points.map(({ time }) => seconds(time)),
    y: points.map(({ ns }) => seconds(Math.max(-edge, Math.min(ns, edge)))),
    hovertext: points.map(({ ns, side }) => `${name}: the reference, read ${side} the counter,<br>is ${commas(ns)} ns from the estimate`),
    marker: {
      ...marker,
      symbol: points.map(({ ns }) => (ns > edge ? "triangle-up" : ns < -edge ? "triangle-down" : marker.symbol)),
    },
  };
}

function drawClock(element, clock) {
  const { reach, open } = bandRange(clock);
  const along = (values) => clock.stretches.flatMap((stretch) => [...values(stretch), null]);
  const x = along((stretch) => stretch.time.map(seconds));
  const band = (low, high) => clock.stretches.map((stretch) =>
    between(stretch.time.map(seconds), low(stretch).map(seconds), high(stretch).map(seconds)));
  const aroundOffset = (side) => (stretch) => stretch.offset.map((ns, row) => ns + (stretch[side][row] ?? 0));
  const rates = along((stretch) => stretch.rate);
  const [perUnit, unit] = rates.some((ppm) => Math.abs(ppm) > 1e4) ? [1e4, "%"] : [1, " ppm"];
  const traces = [
    shapes(band(aroundOffset("below"), aroundOffset("above")), colour("band"), { showlegend: false }),
    line(x, along((stretch) => stretch.offset.map(seconds)), colour("events"), { name: "estimate" }),
    line(x, rates.map((ppm) => (ppm === null ? null : ppm / perUnit)), colour("events"), { yaxis: "y2", showlegend: false }),
    shapes(
      band((stretch) => stretch.below.map((ns) => ns ?? -reach), (stretch) => stretch.above.map((ns) => ns ?? reach)),
      colour("band"), { yaxis: "y3", name: "bounds" },
    ),
    evidenceTrace(clock.used, reach, "evidence used", { symbol: "circle", size: 4, color: colour("faint"), opacity: 0.6 }),
    evidenceTrace(clock.rejected, reach, "evidence rejected", { symbol: "x", size: 8, color: colour("fault") }),
    {
      name: "cut", yaxis: "y3", mode: "markers", hoverinfo: "text", showlegend: clock.cuts.length > 0,
      x: clock.cuts.map(([begin, end]) => seconds((begin + end) / 2)),
      y: clock.cuts.map(() => 0),
      hovertext: clock.cuts.map(([, , label]) => `cut: ${label}`),
      marker: { symbol: "diamond", size: 9, color: colour("fault") },
    },
  ];
  const openNote = open ? "; an open side fills to the edge" : "";
  const titles = PANELS.map(([text, [, top]], row) => ({
    text: `<b>${text}${row === 2 ? openNote : ""}</b>`, font: { color: colour("ink") },
    xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "bottom", showarrow: false,
  }));
  const cuts = clock.cuts.map(([begin, end]) => ({
    type: "rect", yref: "paper", x0: seconds(begin), x1: seconds(end), y0: 0, y1: PANELS[0][1][1],
    fillcolor: colour("fault"), opacity: clock.cuts.length > 20 ? 0.1 : 0.3, line: { color: colour("fault"), width: 1 }, layer: "below",
  }));
  const times = x.filter((each) => each !== null);
  const [from, to] = [Math.min(...times), Math.max(...times)];
  const room = (to - from) / 100 || 1e-6;
  return Plotly.newPlot(element, traces, layout({
    xaxis: elapsedAxis(clock.origin, { anchor: "y3", range: [from - room, to + room] }),
    yaxis: secondsAxis({ domain: PANELS[0][1], nticks: 5 }),
    yaxis2: axis({ domain: PANELS[1][1], nticks: 5, ticksuffix: unit, tickformat: ",~f", hoverformat: ",.3f" }),
    yaxis3: secondsAxis({ domain: PANELS[2][1], range: [-reach, reach].map(seconds), zerolinecolor: colour("events") }),
    annotations: titles,
    shapes: cuts,
    showlegend: true,
    legend: { orientation: "h", x: 1, xanchor: "right", y: -0.11, yanchor: "top" },
  }), { ...CONFIG, doubleClick: "reset" });
}

function zoomClock(element, clock, pin) {
  const middle = seconds(Number(BigInt(pin.timeNs) - BigInt(clock.originNs)));
  const half = seconds(clock.stretches.at(-1).time.at(-1)) / 20 || 1e-6;
  return Plotly.relayout(element, { "xaxis.range": [middle - half, middle + half] });
}
