// The arrows between the two events of each pair.

import { clamp, colours, polygon, setFont, stroke, write } from "./canvas.js";
import { pairDifference, REVERSED } from "./differences.js";
import { exactly, isOpen, roughly } from "./time.js";

const [MOST_ARROWS, MOST_LABELS, GAP_PIXELS, ARC_PIXELS] = [250, 8, 9, 22];
export const VERDICTS = ["certain", "reversed", "unknown"];
const STYLES = [
  ["good", 1.5],
  ["fault", 2.5],
  ["unexplained", 1.5, [5, 4]],
];

export function intervalText({ least, most }) {
  if (isOpen(least) && isOpen(most)) return "with no bounds";
  return least === most ? "" : `[${exactly(least)} .. ${exactly(most)}]`;
}

// Stamps prove nothing, so they are only forwards or backwards.
function described(view, pair) {
  const own = pairDifference(view.events, pair);
  if (view.times === "time") {
    const [word, isRelated] = [VERDICTS[own.verdict], own.estimate !== null];
    const lines = isRelated ? [`${word}, ${roughly(own.estimate)}`, intervalText(own)] : [word, "unrelated clocks"];
    return { style: STYLES[own.verdict], lines, rule: own.rule };
  }
  const ns = view.events.stamped[own.second] - view.events.stamped[own.first];
  const lines = [ns < 0n ? `backwards, ${roughly(ns)}` : roughly(ns)];
  return { style: ns < 0n ? STYLES[1] : ["faint", 1.5], lines, rule: own.rule };
}

// An end far outside the canvas is pulled in along the line, which would else be slow to draw.
function pulledIn(view, end, other) {
  const outside = (at, from, low, high) => (at === from ? 0 : (clamp(at, low, high) - at) / (from - at));
  const share = Math.max(
    outside(end.x, other.x, view.left - 40, view.width + 40),
    outside(end.y, other.y, -40, view.height + 40),
  );
  return { x: end.x + share * (other.x - end.x), y: end.y + share * (other.y - end.y) };
}

function pathOf(from, to) {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const gap = Math.min(GAP_PIXELS / length, 0.3);
  const sag = Math.abs(to.y - from.y) < 1 ? Math.min(ARC_PIXELS, length / 4) : 0;
  return Array.from({ length: 13 }, (_, step) => {
    const share = gap + (step / 12) * (1 - 2 * gap);
    return [from.x + share * (to.x - from.x), from.y + share * (to.y - from.y) + 2 * sag * share * (1 - share)];
  });
}

function paintArrow(context, path, [name, width, dashes]) {
  const [[fromX, fromY], [x, y]] = path.slice(-2);
  const angle = Math.atan2(y - fromY, x - fromX);
  const wing = (turn) => [x - 9 * Math.cos(angle + turn), y - 9 * Math.sin(angle + turn)];
  const isStraight = Math.abs(path[0][1] - y) >= 1;
  stroke(context, colours[name], isStraight ? [path[0], [x, y]] : path, width, dashes);
  polygon(context, colours[name], [[x, y], wing(0.4), wing(-0.4)]);
}

// Beside the middle of its arrow, unless it would cover a name or another label.
function paintLabel(view, context, { path, style, lines }, taken) {
  setFont(context, true);
  const width = Math.max(...lines.map((line) => context.measureText(line).width));
  const [[startX, startY], [x, y], [endX, endY]] = [path[0], path[6], path[12]];
  const isFlat = Math.abs(endY - startY) < 1;
  const falls = (endX - startX) * (endY - startY) > 0;
  const places = isFlat
    ? [[x - width / 2, y + 4]]
    : [
        [falls ? x - width - 10 : x + 10, y + 2],
        [falls ? x + 10 : x - width - 10, y - 30],
      ];
  const isInside = ([left]) => left >= view.left && left + width <= view.width;
  for (const [wanted, top] of places.sort((a, b) => isInside(b) - isInside(a))) {
    const left = clamp(wanted, view.left + 2, view.width - width - 2);
    const own = { left, right: left + width, top, bottom: top + 14 * lines.filter(Boolean).length };
    const covers = (other) =>
      own.left < other.right && other.left < own.right && own.top < other.bottom && other.top < own.bottom;
    if (own.bottom > view.height || taken.some(covers)) continue;
    lines.forEach((line, row) => {
      write(context, line, left + width / 2, top + 11 + 14 * row, {
        colour: colours[style[0]],
        align: "center",
        isBold: !row,
        halo: colours.card,
      });
    });
    return taken.push(own);
  }
}

export function paintArrows(view, context) {
  const { first, second, verdict } = view.data.pairs;
  const named = [...view.marks].filter(([, mark]) => mark.bar);
  const pairs = new Set([...view.focus, ...named.map(([row]) => row)].flatMap((row) => view.events.pairsOf(row)));
  const isCrowded = pairs.size > MOST_ARROWS;
  const matters = (pair) => view.focus.includes(first[pair]) || verdict[pair] === REVERSED;
  view.arrows = [...pairs]
    .filter((pair) => !isCrowded || matters(pair))
    .slice(0, MOST_ARROWS)
    .flatMap((pair) => {
      const [from, to] = [first[pair], second[pair]].map((row) => view.spotOf(row));
      if (Math.max(from.x, to.x) < view.left || Math.min(from.x, to.x) > view.width) return [];
      const isFocus = view.focus.includes(first[pair]) && view.focus.includes(second[pair]);
      return [
        { ...described(view, pair), pair, isFocus, path: pathOf(pulledIn(view, from, to), pulledIn(view, to, from)) },
      ];
    });
  for (const { path, style, isFocus } of view.arrows) {
    context.globalAlpha = isFocus || view.arrows.length <= MOST_LABELS ? 1 : 0.55;
    paintArrow(context, path, style);
  }
  context.globalAlpha = 1;
  if (isCrowded)
    write(context, "Zoom in for all the arrows", view.width - 6, view.height - 6, {
      align: "right",
      halo: colours.card,
    });
  const taken = named.map(([, { y, middle, half, nameY }]) => {
    return {
      left: middle - half,
      right: middle + half,
      top: Math.min(nameY - 11, y - 6),
      bottom: Math.max(nameY, y + 6),
    };
  });
  for (const arrow of view.arrows.filter(({ isFocus }) => isFocus || view.arrows.length <= MOST_LABELS)) {
    paintLabel(view, context, arrow, taken);
  }
}

export function arrowAt(view, x, y) {
  const misses = ([[fromX, fromY], [toX, toY]]) => {
    const [across, down] = [toX - fromX, toY - fromY];
    const share = clamp(((x - fromX) * across + (y - fromY) * down) / (across ** 2 + down ** 2 || 1), 0, 1);
    return Math.hypot(fromX + share * across - x, fromY + share * down - y);
  };
  return view.arrows.find(({ path }) => path.slice(1).some((point, row) => misses([path[row], point]) < 4));
}
