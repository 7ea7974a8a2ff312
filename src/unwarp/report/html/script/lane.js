// Paint one lane: density where its events are many, and each with its bar where they are few.

import { box, clamp, colours, disc, polygon, setFont, write } from "./canvas.js";
import { commas, counted, isOpen, roughly } from "./time.js";

export const ROW_PIXELS = 30;
const [COLUMN_PIXELS, MARK_PIXELS, NAMED_PIXELS] = [2, 3, 16];
const [LEAST_PIECE_PIXELS, OPEN_PIXELS, LONGEST_NAME] = [12, 26, 40];

export class LanePainter {
  // It fills `view.marks` with where events are, and `view.areas` with what the pointer can ask about.
  constructor(view, context, number, top) {
    Object.assign(this, { view, context, number, top, bottom: top + view.laneHeight, span: view.span });
    this.lane = view.data.lanes[number];
    this.ground = view.order.indexOf(number) % 2 ? colours.stripe : colours.card;
  }

  sides(begin, end) {
    const { view } = this;
    return [begin, end].map((ns) => clamp(view.xOf(this.span.elapsed(ns)), view.left - 8, view.width + 8));
  }

  area(begin, end, top, height, colour, text) {
    const [left, right] = this.sides(begin, end);
    if (right < this.view.left || left > this.view.width) return;
    box(this.context, colour, left, top, Math.max(right - left, 1), height);
    this.view.areas.push({ left: left - 2, right: right + 2, top, bottom: top + height, text });
  }

  paintGround() {
    const { view, lane, top, bottom } = this;
    if (view.times !== "time") return;
    for (const cut of view.cuts.filter(({ lanes }) => lanes.includes(this.number))) {
      this.area(cut.time, cut.end, top, bottom - top, colours.doubt, () => cut.text);
      for (const x of this.sides(cut.time, cut.end)) box(this.context, colours.unexplained, x, top, 1, bottom - top);
    }
    for (const [begin, end, packets, events] of lane.losses) {
      const lost = [events && counted(events, "event"), packets && counted(packets, "packet")];
      this.area(begin, end, top, bottom - top - 5, colours.lost, () => `lost: ${lost.filter(Boolean).join(" and ")}`);
    }
    // Every other packet hangs lower, so that neighbours that touch or overlap can be told apart.
    lane.packets.forEach(([begin, end, packets, events], row) => {
      const text = () => `${counted(packets, "packet")} with ${counted(events, "event")}`;
      this.area(begin, end, bottom - (row % 2 ? 3 : 5), 2, colours.packets, text);
    });
  }

  // The parts of the view, as [from, to], in which the page holds every event.
  embedded() {
    const { view, span } = this;
    if (!view.stretches || view.times !== "time") return [[0, span.length]];
    const least = (LEAST_PIECE_PIXELS * span.length) / view.plotWidth;
    return view.stretches
      .map((sides) => sides.map((ns) => clamp(span.elapsed(ns), 0, span.length)))
      .filter(([from, to]) => to - from >= least);
  }

  paint() {
    const { view, span } = this;
    const { rows, runs } = view.events.lanes(view.times)[this.number];
    const [dense, sparse] = [[], []];
    let done = 0;
    for (const [from, to] of [...this.embedded(), [span.length, span.length]]) {
      if (from > done) dense.push(this.density(view.bins[this.number], done, from, colours.packets));
      done = to;
      if (from === to) continue;
      const [start, stop] = [runs.before(span, from), runs.before(span, to)];
      const pixels = (view.xOf(to) - view.xOf(from)) / (stop - start);
      if (pixels < MARK_PIXELS) dense.push(this.density(runs, from, to, colours.events));
      else sparse.push([rows.slice(start, stop), pixels >= NAMED_PIXELS]);
    }
    const peak = Math.max(...dense.map(({ heights, width }) => Math.max(...heights) / width));
    for (const piece of dense) this.paintDensity(piece, peak);
    this.paintMatches();
    const named = sparse.flatMap(([own, hasRoom]) => (hasRoom ? own : []));
    for (const [own, hasRoom] of sparse) if (!hasRoom) this.paintTicks(own);
    const chosen = view.focus.filter((row) => view.events.lane[row] === this.number && !named.includes(row));
    this.place([...named, ...chosen]);
  }

  density(runs, from, to, colour) {
    const [left, right] = [this.view.xOf(from), this.view.xOf(to)];
    const count = Math.max(Math.round((right - left) / COLUMN_PIXELS), 1);
    return { left, right, colour, heights: runs.columns(this.span, from, to, count), width: (to - from) / count };
  }

  paintDensity({ left, right, colour, heights, width }, peak) {
    const [base, room, pixels] = [
      this.bottom - 6,
      this.bottom - this.top - this.view.headroom - 6,
      (right - left) / heights.length,
    ];
    heights.forEach((count, column) => {
      const [from, to] = [Math.round(left + column * pixels), Math.round(left + (column + 1) * pixels)];
      // A lone event stays visible beside a burst.
      const height = Math.max(Math.round((count / width / peak) * room), 2);
      if (count) box(this.context, colour, from, base - height, to - from, height);
    });
    const text = (x) => {
      const count = heights[clamp(Math.floor((x - left) / pixels), 0, heights.length - 1)];
      const rate = Number(((count / width) * 1e9).toPrecision(3));
      const amount = count
        ? `about ${rate < 1000 ? rate : commas(rate)} events a second`
        : `no event in these ${roughly(width, 2)}`;
      return `${this.lane.label}\n${amount}`;
    };
    this.view.areas.unshift({ left, right, top: this.top, bottom: base, text });
  }

  paintMatches() {
    const { view, span } = this;
    const count = Math.round(view.plotWidth / COLUMN_PIXELS);
    view.matches?.[this.number].runs.columns(span, 0, span.length, count).forEach((found, column) => {
      if (found)
        box(this.context, colours.match, view.left + (column * view.plotWidth) / count - 1, this.top + 1, 4, 7);
    });
  }

  paintTicks(rows) {
    const [top, height] = [this.top + this.view.headroom, this.bottom - this.top - this.view.headroom - 6];
    for (const row of rows) {
      const x = this.view.xOfRow(row);
      box(this.context, this.view.events.doubt[row] ? colours.unexplained : colours.events, x - 0.5, top, 1, height);
      this.view.marks.set(row, { x, y: top + height / 2, reach: height / 2 });
    }
  }

  // Each goes into the first line of the lane in which its name and its bar have room.
  place(rows) {
    const { view, context } = this;
    const ends = new Array(view.laneRows).fill(-Infinity);
    const first = this.bottom - 14 - (view.laneRows - 1) * ROW_PIXELS;
    const marks = rows
      .map((row) => ({ row, x: view.xOfRow(row) }))
      .filter(({ x }) => x > view.left - 4 && x < view.width + 4);
    setFont(context, true);
    for (const { row, x } of marks.sort((a, b) => a.x - b.x)) {
      const whole = view.events.labelOf(row);
      const name = whole.length > LONGEST_NAME ? `${whole.slice(0, LONGEST_NAME)}…` : whole;
      const half = context.measureText(name).width / 2 + 4;
      const middle = clamp(x, view.left + half, view.width - half);
      const bounds = view.times === "time" ? view.events.boundsOf(row) : [];
      const bar = bounds.map((ns, side) =>
        isOpen(ns) ? x + (side ? OPEN_PIXELS : -OPEN_PIXELS) : this.sides(ns, ns)[0],
      );
      const [from, to] = [Math.min(middle - half, ...bar), Math.max(middle + half, ...bar)];
      const fits = ends.findIndex((end) => end <= from);
      const line = fits < 0 ? ends.indexOf(Math.min(...ends)) : fits;
      const isNamed = fits >= 0 || view.picked.includes(row);
      const isBelow = fits >= 0 && ends[line + 1] <= from && this.pointsUp(row);
      if (isNamed) ends.fill(to, line, line + (isBelow ? 2 : 1));
      const mark = { x, y: first + line * ROW_PIXELS, reach: 8, bar, open: bounds.map(isOpen), ground: this.ground };
      view.marks.set(row, { ...mark, name: isNamed && name, middle, half, nameY: mark.y + (isBelow ? 21 : -11) });
    }
  }

  // Whether its arrows would cross a name above it, and none a name below.
  pointsUp(row) {
    const { view } = this;
    const { first, second } = view.data.pairs;
    const tops = view.events.pairsOf(row).map((pair) => view.topOf(view.events.lane[first[pair] + second[pair] - row]));
    return tops.some((top) => top < this.top) && !tops.some((top) => top > this.top);
  }
}

export function paintBar(view, context, row, { x, y, bar, open }) {
  const colour = view.events.doubt[row] && bar.length ? colours.unexplained : colours.events;
  if (bar[1] - bar[0] >= 2) {
    box(context, colour === colours.events ? colours.band : colours.doubt, bar[0], y - 5, bar[1] - bar[0], 10);
    bar.forEach((edge, side) => {
      if (open[side])
        polygon(context, colour, [
          [edge, y - 6],
          [edge + (side ? 7 : -7), y],
          [edge, y + 6],
        ]);
      else box(context, colour, edge - 0.75, y - 6, 1.5, 12);
    });
  }
  if (view.picked.includes(row) || view.cursor === row) {
    disc(context, view.picked.includes(row) ? colours.ink : colours.faint, x, y, 7);
    disc(context, colours.card, x, y, 5.2);
  }
  disc(context, colour, x, y, 3.5);
}

export function paintName(view, context, row, { name, middle, nameY, ground }) {
  const halo = view.found?.[row] ? colours.match : ground;
  write(context, name, middle, nameY, { colour: colours.ink, align: "center", isBold: view.focus.includes(row), halo });
}
