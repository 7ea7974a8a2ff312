// The event view: a lane for each stream under an axis that stays while they scroll.

import { arrowAt, paintArrows } from "./arrows.js";
import { box, clamp, clipped, colours, setFont, timeTicks } from "./canvas.js";
import { changeLane, stepCursor } from "./cursor.js";
import { one } from "./dom.js";
import { AXIS_PIXELS, paintAxis, paintLaneLabel, paintPins } from "./frame.js";
import { LanePainter, paintBar, paintName, ROW_PIXELS } from "./lane.js";
import { Plot } from "./plot.js";
import { Span } from "./range.js";
import { Runs } from "./runs.js";
import { exactly, inSeconds, isOpen, largest, smallest } from "./time.js";

const NARROW_PIXELS = 640;
const GUTTER_PIXELS = [170, 250];
const NEIGHBOURS = 8; // on each side of the event to which a click on the density leads

function binsByLane({ first, last, count, sizes }) {
  let done = 0;
  return sizes.map((size) => {
    done += size;
    return new Runs(...[first, last, count].map((column) => column.subarray(done - size, done)));
  });
}

// The reference's lanes come first, and those without events last.
function laneOrder({ lanes, streams }) {
  const moved = new Set(Object.values(streams).flatMap(({ lane, links }) => (links ? [lane] : [])));
  const rank = (lane) => (lanes[lane].events ? Number(moved.has(lane)) : 2);
  return [...lanes.keys()].sort((a, b) => rank(a) - rank(b));
}

export class Timeline extends Plot {
  // `listener` has onPick(rows), onPin(target) and onMove(span).
  constructor(root, events, targets, listener) {
    super(root);
    const { data } = events;
    Object.assign(this, {
      data,
      events,
      listener,
      scroller: one("#lanes", root),
      times: "time",
      picked: [],
      focus: [],
    });
    for (const span of data.lanes.flatMap((lane) => [...lane.packets, ...lane.losses])) {
      span.splice(0, 2, BigInt(span[0]), BigInt(span[1]));
    }
    this.islands = data.islands.map(({ begin, end }) => [BigInt(begin), BigInt(end)]);
    const sizes = data.islands.map((island) => island.events);
    this.island = sizes.indexOf(Math.max(...sizes));
    this.stretches = data.stretches?.map((sides) => sides.map(BigInt));
    this.bins = data.bins && binsByLane(data.bins);
    this.cuts = targets.filter((target) => target.isCut);
    this.pins = targets.filter((target) => target.code && target.time !== undefined);
    this.order = this.usualOrder = laneOrder(data);
    this.span = data.chosen ? Span.over(...data.chosen.map(BigInt), 0) : this.whole();
    this.scroller.addEventListener("scroll", () => this.redraw());
    new ResizeObserver(() => this.layOut()).observe(this.scroller);
    Object.assign(this.keys, {
      arrowup: () => this.tell(changeLane(this, -1)),
      arrowdown: () => this.tell(changeLane(this, 1)),
      enter: () => this.cursor !== undefined && this.toggle(this.cursor),
      escape: () => this.pick([]),
    });
    this.layOut();
  }

  // On a narrow screen, the lanes' names go above their events.
  layOut() {
    const [count, isNarrow] = [this.order.length, this.scroller.clientWidth < NARROW_PIXELS];
    const context = this.canvas.getContext("2d");
    setFont(context, true);
    const widest = Math.max(...this.data.lanes.map(({ label }) => context.measureText(label).width));
    this.left = isNarrow ? 0 : clamp(Math.ceil(widest) + 18, ...GUTTER_PIXELS);
    this.laneRows = count > 12 ? 1 : count > 3 ? 2 : 3;
    this.headroom = isNarrow ? 20 : 10;
    this.laneHeight = this.laneRows * ROW_PIXELS + this.headroom + (count > 3 ? 0 : 6);
    this.scroller.firstElementChild.style.height = `${AXIS_PIXELS + count * this.laneHeight}px`;
    this.canvas.parentElement.style.height = `${this.scroller.clientHeight}px`;
    this.draw();
  }

  whole() {
    let [begin, end] = this.islands[this.island];
    if (this.times === "stamped") {
      const own = this.events.stamped.filter(
        (_, row) => this.events.time[row] >= begin && this.events.time[row] <= end,
      );
      if (own.length) [begin, end] = [own.reduce((a, b) => smallest(a, b)), own.reduce((a, b) => largest(a, b))];
    }
    return Span.over(begin, end, 0.012);
  }

  topOf(lane) {
    return AXIS_PIXELS + this.order.indexOf(lane) * this.laneHeight - this.scroller.scrollTop;
  }

  xOfRow(row) {
    return this.xOf(this.span.elapsed(this.events[this.times][row]));
  }

  spotOf(row) {
    return this.marks.get(row) ?? { x: this.xOfRow(row), y: this.topOf(this.events.lane[row]) + this.laneHeight / 2 };
  }

  paint(context) {
    Object.assign(this, { marks: new Map(), areas: [], drawnPins: [] });
    const start = Math.floor(this.scroller.scrollTop / this.laneHeight);
    const numbers = this.order.slice(start, start + Math.ceil(this.height / this.laneHeight) + 1);
    const lanes = numbers.map((number) => new LanePainter(this, context, number, this.topOf(number)));
    const axis = timeTicks(this.span, this.plotWidth, this.islands[this.island][0]);
    for (const { ground, top } of lanes) box(context, ground, 0, top, this.width, this.laneHeight);
    for (const [share] of axis.ticks)
      box(context, colours.rule, Math.round(this.left + share * this.plotWidth), 0, 1, this.height);
    clipped(context, this.left, AXIS_PIXELS, this.plotWidth, this.height, () => {
      for (const lane of lanes) lane.paintGround();
      for (const lane of lanes) lane.paint();
      const named = [...this.marks].filter(([, mark]) => mark.bar);
      for (const [row, mark] of named) paintBar(this, context, row, mark);
      paintArrows(this, context);
      for (const [row, mark] of named) if (mark.name) paintName(this, context, row, mark);
    });
    for (const lane of lanes) paintLaneLabel(this, context, lane);
    paintPins(this, context, numbers);
    paintAxis(this, context, axis);
    paintPins(this, context, null);
    this.listener.onMove(this.span);
  }

  under(x, y) {
    const pin = this.drawnPins.find((each) => Math.abs(each.x - x) < 7 && Math.abs(each.y - y) < 7)?.pin;
    if (pin || y < AXIS_PIXELS) return { pin };
    let [row, nearest] = [undefined, 12];
    for (const [own, mark] of x < this.left ? [] : this.marks) {
      const isOnName = mark.name && Math.abs(x - mark.middle) < mark.half && Math.abs(y - mark.nameY + 4) < 8;
      const isOnBar = x >= mark.bar?.[0] && x <= mark.bar[1] && Math.abs(y - mark.y) < 7;
      const distance = Math.min(
        Math.hypot(mark.x - x, Math.max(Math.abs(mark.y - y) - mark.reach, 0)),
        isOnName || isOnBar ? 11 : 12,
      );
      if (distance < nearest) [row, nearest] = [own, distance];
    }
    const area = this.areas.findLast(
      (each) => x >= each.left && x <= each.right && y >= each.top - 1 && y <= each.bottom + 1,
    );
    return { row, area, arrow: row === undefined && arrowAt(this, x, y) };
  }

  describe(row) {
    const [time, bounds] = [this.events[this.times][row], this.events.boundsOf(row)];
    const [early, late] = bounds.map((ns) => (isOpen(ns) ? "open" : `${ns > time ? "+" : ""}${exactly(ns - time)}`));
    const hasBar = this.times === "time" && bounds[0] !== bounds[1];
    return `${this.events.labelOf(row)}\nat ${inSeconds(time)}${hasBar ? `\nbounds ${early} to ${late}` : ""}`;
  }

  probe(x, y) {
    const { pin, row, arrow, area } = this.under(x, y);
    this.canvas.style.cursor = pin || arrow || row !== undefined ? "pointer" : "";
    if (pin) return `${pin.verdict} ${pin.code}\n${pin.text}`;
    if (arrow) return [arrow.rule, ...arrow.lines].join("\n");
    return row === undefined ? area?.text(x) : this.describe(row);
  }

  click(x, y) {
    const { pin, row, arrow } = this.under(x, y);
    const lane = this.order[Math.floor((y - AXIS_PIXELS + this.scroller.scrollTop) / this.laneHeight)];
    if (pin) this.listener.onPin(pin);
    else if (arrow) this.pick([this.data.pairs.first[arrow.pair], this.data.pairs.second[arrow.pair]]);
    else if (this.marks.get(row)?.bar) this.toggle(row);
    else if (x >= this.left) this.dive(y < AXIS_PIXELS ? undefined : lane, this.shareAt(x));
  }

  // To the events nearest to a place, or a step closer to it if there are none.
  dive(lane, share) {
    const closer = this.span.zoomed(1 / 4, share);
    const { rows, runs } = this.events.lanes(this.times)[lane] ?? { rows: [] };
    if (rows.length < 2) return this.go(closer);
    const at = runs.before(this.span, share * this.span.length);
    const near = rows.slice(Math.max(at - NEIGHBOURS, 0), at + NEIGHBOURS).map((row) => this.events[this.times][row]);
    const kept = near.filter((ns) => closer.elapsed(ns) >= 0 && closer.elapsed(ns) <= closer.length);
    this.go(kept.length > 1 && kept[0] < kept.at(-1) ? Span.over(kept[0], kept.at(-1), 0.08) : closer);
  }

  pick(rows) {
    this.picked = rows;
    this.focus = this.events.chainOf(rows);
    this.listener.onPick(rows);
    this.redraw();
  }

  // The last two that were picked are compared.
  toggle(row) {
    this.cursor = row;
    this.pick(this.picked.includes(row) ? this.picked.filter((each) => each !== row) : [...this.picked.slice(-1), row]);
  }

  // Lanes that do not fit on the screen together are put next to each other.
  bringLanes(numbers) {
    const own = this.usualOrder.filter((lane) => numbers.includes(lane));
    if (!own.length) return;
    const room = this.scroller.clientHeight - AXIS_PIXELS;
    const tops = () => own.map((lane) => this.order.indexOf(lane) * this.laneHeight);
    if (Math.max(...tops()) - Math.min(...tops()) + this.laneHeight > room) {
      this.order = [...new Set([...own, ...this.usualOrder])];
    }
    const [first, last] = [Math.min(...tops()), Math.max(...tops()) + this.laneHeight];
    const { scrollTop } = this.scroller;
    if (first < scrollTop || last > scrollTop + room)
      this.scroller.scrollTop = first - Math.max(room - last + first, 0) / 2;
  }

  // Zoom to some events, with as much of their bars as does not dwarf them.
  zoomTo(rows) {
    const times = rows.map((row) => this.events[this.times][row]);
    const [begin, end] = [smallest(...times), largest(...times)];
    const reach = largest(10n * (end - begin), end === begin ? 2n ** 62n : 0n);
    const bounds = this.times === "time" ? rows.flatMap((row) => this.events.boundsOf(row)) : [];
    const sides = [begin, end, ...bounds.filter((ns) => !isOpen(ns) && ns >= begin - reach && ns <= end + reach)];
    this.bringLanes(rows.map((row) => this.events.lane[row]));
    this.go(Span.over(smallest(...sides), largest(...sides), 0.12));
  }

  setTimes(times) {
    const wasWhole = this.span.length === this.whole().length;
    this.times = times;
    this.search(this.found);
    if (this.focus.length > 1) this.zoomTo(this.focus);
    else if (this.focus.length) this.go(this.span.moved(this.shareAt(this.xOfRow(this.focus[0])) - 0.5));
    else if (wasWhole) this.show(this.whole());
  }

  search(found) {
    [this.found, this.matches] = [found, found && this.events.byLane(this.times, found)];
    this.redraw();
  }

  step(direction) {
    return stepCursor(this, direction);
  }
}
