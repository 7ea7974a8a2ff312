// The stretch of time in view. It counts from a BigInt at its own left edge, so that a time near
// it is exact as a Number, however far both are from zero.

const [SHORTEST_NS, LONGEST_NS] = [10, 2 ** 65];

export class Span {
  constructor(origin, lead, length) {
    const whole = Math.floor(lead);
    this.origin = origin + BigInt(whole);
    this.lead = lead - whole;
    this.length = length;
    this.high = Number(this.origin >> 32n);
    this.low = Number(this.origin & 0xffffffffn);
  }

  // With a share of the length to spare on each side.
  static over(begin, end, margin) {
    const inner = Number(end - begin);
    const length = inner ? Math.max(inner * (1 + 2 * margin), SHORTEST_NS) : 1000;
    return new Span(begin, (inner - length) / 2, length);
  }

  elapsed(ns) {
    return Number(ns - this.origin) - this.lead;
  }

  // The same for a row of a column's halves.
  elapsedAt(halves, row) {
    return (halves[2 * row + 1] - this.high) * 2 ** 32 + ((halves[2 * row] >>> 0) - this.low) - this.lead;
  }

  at(share) {
    return this.origin + BigInt(Math.round(this.lead + share * this.length));
  }

  part(from, to) {
    const wanted = (to - from) * this.length;
    const length = Math.min(Math.max(wanted, SHORTEST_NS), LONGEST_NS);
    return new Span(this.origin, this.lead + from * this.length + (wanted - length) / 2, length);
  }

  moved(share) {
    return new Span(this.origin, this.lead + share * this.length, this.length);
  }

  zoomed(factor, share = 0.5) {
    const allowed = Math.min(Math.max(factor, SHORTEST_NS / this.length), LONGEST_NS / this.length);
    return this.part(share * (1 - allowed), share + (1 - share) * allowed);
  }
}
