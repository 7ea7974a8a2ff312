// The embedded events and their pairs. An event is known by its row.

import { halvesOf, loadFields } from "./data.js";
import { Span } from "./range.js";
import { Runs } from "./runs.js";
import { largest, later } from "./time.js";

const MOST_IN_CHAIN = 24;

export class Events {
  constructor(data) {
    Object.assign(this, data.events, { data, length: data.events.time.length, sorted: {} });
    for (const stream of Object.values(data.streams)) {
      for (const name of ["shift", "rest", "tick"]) stream[name] = BigInt(stream[name]);
    }
    const lanes = Object.fromEntries(Object.entries(data.streams).map(([number, { lane }]) => [number, lane]));
    this.lane = Uint16Array.from(this.stream, (number) => lanes[number]);
  }

  streamOf(row) {
    return this.data.streams[this.stream[row]];
  }

  nameOf(row) {
    return this.data.names[this.name[row]];
  }

  // The events of spans and slices share a few names, and have their own in a field.
  labelOf(row) {
    const own = this.loaded?.[row].match(/^\S+ (?:\{.*?\} )?name="([^"]+)"/)?.[1];
    return own && !this.nameOf(row).includes(own) ? `${this.nameOf(row)} ${own}` : this.nameOf(row);
  }

  lines() {
    this.loading ??= loadFields().then((lines) => {
      this.loaded = lines;
      return lines;
    });
    return this.loading;
  }

  // A stamp that no map placed stands for a whole tick.
  boundsOf(row) {
    const { hasBounds, tick } = this.streamOf(row);
    return [
      this.earliest[row],
      hasBounds ? this.latest[row] : largest(this.latest[row], later(this.time[row], tick - 1n)),
    ];
  }

  // For each lane, the rows in the order of a column of times, and those times as runs.
  byLane(times, chosen = null) {
    const [halves, lanes] = [halvesOf(this[times]), this.data.lanes.map(() => [])];
    for (let row = 0; row < this.length; row++) if (!chosen || chosen[row]) lanes[this.lane[row]].push(row);
    const order = (a, b) => halves[2 * a + 1] - halves[2 * b + 1] || (halves[2 * a] >>> 0) - (halves[2 * b] >>> 0);
    return lanes.map((rows) => {
      const sorted = new BigInt64Array(rows.length);
      const own = halvesOf(sorted);
      rows.sort(order).forEach((row, at) => {
        own[2 * at] = halves[2 * row];
        own[2 * at + 1] = halves[2 * row + 1];
      });
      return { rows, runs: new Runs(sorted) };
    });
  }

  lanes(times) {
    this.sorted[times] ??= this.byLane(times);
    return this.sorted[times];
  }

  // The row of a lane's event that is nearest to a time, if it has any.
  nearest(lane, ns, times = "time") {
    const { rows, runs } = this.lanes(times)[lane];
    const at = runs.before(new Span(ns, 0, 1), 0);
    const distance = (row) => Math.abs(Number(this[times][row] - ns));
    return rows.slice(Math.max(at - 1, 0), at + 1).sort((a, b) => distance(a) - distance(b))[0];
  }

  // The pairs of which an event is an end. End 2n is the first of pair n, and 2n + 1 its second.
  pairsOf(row) {
    const { first, second } = this.data.pairs;
    if (!this.lastEnd) {
      [this.lastEnd, this.endBefore] = [new Int32Array(this.length).fill(-1), new Int32Array(2 * first.length)];
      for (let end = 0; end < 2 * first.length; end++) {
        const own = (end & 1 ? second : first)[end >> 1];
        this.endBefore[end] = this.lastEnd[own];
        this.lastEnd[own] = end;
      }
    }
    const pairs = [];
    for (let end = this.lastEnd[row]; end >= 0; end = this.endBefore[end]) pairs.push(end >> 1);
    return pairs;
  }

  // Some events, and those that pairs join to them.
  chainOf(rows) {
    const { first, second } = this.data.pairs;
    const chain = new Set(rows);
    for (const row of chain) {
      for (const pair of this.pairsOf(row)) {
        for (const end of [first[pair], second[pair]]) if (chain.size < MOST_IN_CHAIN) chain.add(end);
      }
    }
    return [...chain];
  }
}
