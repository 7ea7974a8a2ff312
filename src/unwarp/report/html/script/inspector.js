// The picked events, and the time between two.

import { intervalText, VERDICTS } from "./arrows.js";
import { CERTAIN, pickedDifference, UNKNOWN } from "./differences.js";
import { element } from "./dom.js";
import { commas, exactly, inSeconds, isOpen } from "./time.js";

const code = (text) => element("code", {}, text);

export function fieldsOf(name, line) {
  return line.startsWith(name) ? line.slice(name.length).trim() : line;
}

function eventCard(events, row, line) {
  const [stream, time, bounds] = [events.streamOf(row), events.time[row], events.boundsOf(row)];
  const side = (ns) => (isOpen(ns) ? "open" : `${inSeconds(ns)} (${ns > time ? "+" : ""}${exactly(ns - time)})`);
  const hasBounds = bounds[0] !== bounds[1];
  const facts = [
    ["Time", inSeconds(time)],
    ["Earliest", hasBounds && side(bounds[0])],
    ["Latest", hasBounds && side(bounds[1])],
    ["In doubt", events.doubt[row] && "It may lie on either side of a cut."],
    ["As stamped", events.stamped && events.stamped[row] !== time && side(events.stamped[row])],
    ["Raw stamp", `${BigInt.asUintN(64, events.stamp[row])}`],
    ["Fields", code(fieldsOf(events.nameOf(row), line) || "none")],
    [
      "Place",
      `${stream.files[events.file[row]]}, byte ${events.offset[row]}; event ${commas(events.position[row] + 1)}`,
    ],
  ];
  const lines = facts.flatMap(([label, value]) => (value ? [element("dt", {}, label), element("dd", {}, value)] : []));
  const title = element("h3", {}, code(events.nameOf(row)), " ", element("small", {}, stream.label));
  return element("div", { className: "event" }, title, element("dl", {}, ...lines));
}

function orderText({ verdict, estimate, rule }) {
  if (verdict === UNKNOWN) {
    return estimate === null ? "Nothing relates their clocks." : "Which came first is unknown: the bounds allow both.";
  }
  if (verdict === CERTAIN) return "They certainly happened in this order.";
  return `They certainly happened the other way round${rule ? ", against the rule" : ""}.`;
}

function differenceCard(events, found) {
  const { first, second, estimate, verdict, rule, mayNarrow } = found;
  const [shown, stamped] = [events.time, events.stamped ?? events.time].map((times) => times[second] - times[first]);
  const notes = [
    orderText(found),
    rule && `They are a pair of “${rule}”.`,
    (estimate === null || stamped !== shown) && `As stamped, the difference is ${exactly(stamped)}.`,
    mayNarrow && "This page lacks some of their maps, so unwarp order may prove more.",
  ];
  return element(
    "div",
    { className: `difference ${VERDICTS[verdict]}` },
    element("span", { className: "verdict" }, VERDICTS[verdict]),
    code(events.nameOf(first)),
    " to ",
    code(events.nameOf(second)),
    estimate !== null && element("strong", {}, `: ${exactly(estimate)} ${intervalText(found)}`.trim()),
    element("p", { className: "aside" }, notes.filter(Boolean).join(" ")),
  );
}

export async function inspect(root, events, rows) {
  const lines = rows.length ? await events.lines() : [];
  const found = rows.length > 1 && pickedDifference(events, rows);
  const cards = (found ? [found.first, found.second] : rows).map((row) => eventCard(events, row, lines[row]));
  root.replaceChildren(...(found ? [differenceCard(events, found)] : []), ...cards);
}
