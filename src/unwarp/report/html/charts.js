// What all charts share. Times arrive as nanoseconds from an origin that is only ever text.

const DATA = JSON.parse(document.getElementById("data").textContent);
const SECOND = 1e9;
const CONFIG = { displayModeBar: false, responsive: true, showTips: false, typesetMath: false };

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const commas = (count) => Math.round(count).toLocaleString("en");
const counted = (count, noun) => `${commas(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
const seconds = (ns) => (ns === null ? null : ns / SECOND);

// Plotly reads tags and entities in every label, so text from a trace must pass through here.
const literal = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

function wrapped(text) {
  return (text.match(/\S.{0,70}(?=\s|$)|\S{1,70}/g) ?? []).map(literal).join("<br>");
}

function quantile(values, fraction) {
  const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
  return sorted[Math.round(fraction * (sorted.length - 1))] ?? 0;
}

function axis(more) {
  const lines = { gridcolor: colour("paper"), zerolinecolor: colour("rule") };
  return { type: "linear", automargin: true, ...lines, ...more };
}

// Its values are seconds, and its ticks read 20µs or 1.5s.
function secondsAxis(more) {
  return axis({ tickformat: "~s", ticksuffix: "s", hoverformat: ".6~s", ...more });
}

function elapsedAxis(origin, more) {
  const title = { text: `seconds after ${origin}`, standoff: 6, font: { size: 11 } };
  return axis({ title, exponentformat: "none", zeroline: false, ...more });
}

function layout(more) {
  return {
    font: { family: "system-ui, sans-serif", size: 11, color: colour("faint") },
    margin: { l: 10, r: 10, t: 6, b: 10 },
    hovermode: "closest",
    hoverlabel: { align: "left", bgcolor: "white", font: { color: colour("ink") } },
    showlegend: false,
    ...more,
  };
}

function line(x, y, color, more) {
  return { x, y, mode: "lines", line: { color, width: 1.5 }, hoverinfo: "x+y", ...more };
}

// Each outline is [x, y]. They are filled, and do not answer the pointer.
function shapes(outlines, fillcolor, more) {
  const [x, y] = [0, 1].map((side) => outlines.flatMap((outline) => [...outline[side], null]));
  return { x, y, mode: "lines", line: { width: 0 }, fill: "toself", fillcolor, hoverinfo: "skip", ...more };
}

const between = (x, low, high) => [[...x, ...[...x].reverse()], [...low, ...[...high].reverse()]];

function drawLatency(element, points) {
  const [x, least, median, most] = ["time", "least", "median", "most"].map((name) => points[name].map(seconds));
  const [low, high] = [Math.min(0, ...least), Math.max(0, ...most)];
  const room = (high - low) / 15 || 1 / SECOND;
  const backwards = {
    type: "rect", xref: "paper", x0: 0, x1: 1, y0: low - room, y1: 0,
    fillcolor: colour("fault"), opacity: 0.12, line: { width: 0 }, layer: "below",
  };
  const middle = line(x, median, colour("events"));
  const dots = { ...middle, mode: "markers", marker: { size: 4, color: colour("events") } };
  const isEveryPair = least.every((each, row) => each === most[row]);
  return Plotly.newPlot(element, isEveryPair ? [dots] : [shapes([between(x, least, most)], colour("band")), middle], layout({
    xaxis: secondsAxis({ nticks: 4, zeroline: false, tickangle: 0 }),
    yaxis: secondsAxis({ range: [low - room, high + room], nticks: 5, zerolinecolor: colour("faint") }),
    shapes: [backwards],
  }), CONFIG);
}
