// Events in time order, singly or in runs of which only the ends and the count are known.

import { halvesOf } from "./data.js";

export class Runs {
  constructor(firsts, lasts = firsts, counts = null) {
    Object.assign(this, { firsts: halvesOf(firsts), lasts: halvesOf(lasts), length: firsts.length });
    this.sums = counts && new Float64Array(counts.length + 1);
    for (let run = 0; run < counts?.length; run++) this.sums[run + 1] = this.sums[run] + counts[run];
  }

  // The number of runs that begin before a time. Times count from the span's edge.
  before(span, elapsed, from = 0) {
    let [low, high] = [from, this.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (span.elapsedAt(this.firsts, middle) < elapsed) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // The number of events up to a time, rising evenly from each that is known to the next.
  counted(span, elapsed, next) {
    if (!next) return 0;
    const [start, stop] = this.sums ? [this.sums[next - 1], this.sums[next] - 1] : [next - 1, next - 1];
    const [first, last] = [span.elapsedAt(this.firsts, next - 1), span.elapsedAt(this.lasts, next - 1)];
    if (elapsed < last) return start + ((stop - start) * (elapsed - first)) / (last - first);
    return next < this.length ? stop + (elapsed - last) / (span.elapsedAt(this.firsts, next) - last) : stop;
  }

  // The events in each of some columns. Whole counts would beat against the columns' edges, and
  // show a steady stream as bursts; so would the empty column between two events that are close.
  columns(span, from, to, count) {
    const [heights, width] = [new Float64Array(count), (to - from) / count];
    let next = this.before(span, from);
    let sum = this.counted(span, from, next);
    for (let column = 0; column < count; column++) {
      const [begin, was] = [from + column * width, next];
      next = this.before(span, begin + width, next);
      const last = was ? span.elapsedAt(this.lasts, was - 1) : -Infinity;
      const gap = was < this.length ? span.elapsedAt(this.firsts, was) - last : Infinity;
      const usual =
        was && this.sums
          ? (2 * (last - span.elapsedAt(this.firsts, was - 1))) / Math.max(this.sums[was] - this.sums[was - 1] - 1, 1)
          : 0;
      const more = this.counted(span, begin + width, next) - sum;
      sum += more;
      if (next > was || last >= begin || gap < Math.max(2 * width, usual)) heights[column] = Math.max(more, 1e-9);
    }
    return heights;
  }
}
