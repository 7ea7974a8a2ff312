// The time from one event to another, and which came first, as `unwarp order` would give them.
//
// This follows `rules/pairs.py`, `rules/stamps.py` and `clock/differences.py` step by step, down to
// their rounding. Python has already followed each event along its maps.

import { largest, later, OPEN_EARLY, OPEN_LATE, signOf, smallest } from "./time.js";

export const [CERTAIN, REVERSED, UNKNOWN] = [0, 1, 2];
const ROUNDING = 1e-14;

// Where the times agree with the places in one stream, or with the readings of one counter.
function byOwnClock(events, first, second, times) {
  const [ahead, behind] = [events.streamOf(first), events.streamOf(second)];
  const places = ahead === behind ? signOf(events.position[second] - events.position[first]) : 0;
  if (places && places * times >= 0) return places;
  const isRead = ahead.source === behind.source && !ahead.isEstimated && !behind.isEstimated;
  return isRead && signOf(BigInt.asIntN(64, events.raw[second] - events.raw[first])) === times ? times : 0;
}

function located(events, row) {
  const { shift, rest } = events.streamOf(row);
  const [time, earliest] = [events.time[row], events.earliest[row]].map((ns) => later(ns, shift));
  return { time, earliest, latest: later(events.latest[row], shift + rest) };
}

function scaled(most, [leastSlope, mostSlope]) {
  return Math.ceil(most * (most > 0 ? (mostSlope ?? Infinity) * (1 + ROUNDING) : leastSlope * (1 - ROUNDING)));
}

// Subtract on the first clock that two ways share, and scale by each map from there on.
function alongWays(events, ends, ways) {
  const { steps, slopes } = events.data;
  const shared = ways[0].filter(([hop]) => ways[1].some(([other]) => other === hop)).length;
  if (!shared) return [OPEN_EARLY, OPEN_LATE];
  const [ahead, behind] = ends.map((row, end) =>
    ways[end].slice(-shared).map(([, start]) => start + row - events.streamOf(row).start),
  );
  const reach = (from, to) => {
    const [low, high] = [steps.low[from[0]], steps.high[to[0]]];
    const ticks = low === OPEN_EARLY || high === OPEN_LATE ? Infinity : Number(high - low + 1n);
    return from.reduce((most, step, hop) => {
      const segment = steps.segment[step];
      return segment >= 0 && segment === steps.segment[to[hop]] ? scaled(most, slopes[segment]) : Infinity;
    }, ticks);
  };
  const whole = (side, ifOpen) => (Math.abs(side) < 2 ** 62 ? BigInt(side) : ifOpen);
  return [whole(-reach(behind, ahead), OPEN_EARLY), whole(reach(ahead, behind), OPEN_LATE)];
}

// As they were merged, and then by each link between their clocks. Null is one that was left out.
function waysOf(ahead, behind) {
  if (!ahead.links || !behind.links) return [];
  const ways = [
    [ahead.route, behind.route],
    [ahead.links[behind.clock], behind.route],
    [ahead.route, behind.links[ahead.clock]],
  ];
  return ways.filter((both) => !both.includes(undefined));
}

function answer(events, first, second, verdict, least, most) {
  const isRelated = events.streamOf(first).timeline === events.streamOf(second).timeline;
  const stamped = located(events, second).time - located(events, first).time;
  return { first, second, verdict, least, most, estimate: isRelated ? smallest(largest(stamped, least), most) : null };
}

export function difference(events, first, second) {
  const [ahead, behind] = [events.streamOf(first), events.streamOf(second)];
  const [from, to] = [located(events, first), located(events, second)];
  const isRelated = ahead.timeline === behind.timeline;
  const order = byOwnClock(events, first, second, signOf(to.time - from.time));
  let least =
    isRelated && to.earliest !== OPEN_EARLY && from.latest !== OPEN_LATE ? to.earliest - from.latest : OPEN_EARLY;
  let most =
    isRelated && from.earliest !== OPEN_EARLY && to.latest !== OPEN_LATE ? to.latest - from.earliest : OPEN_LATE;
  if (order > 0) least = largest(least, 0n);
  if (order < 0) most = smallest(most, 0n);
  let verdict = least > 0n || order > 0 ? CERTAIN : most < 0n || order < 0 ? REVERSED : UNKNOWN;
  if (events.data.addsTicks) {
    [least, most] = [later(least, 1n - ahead.tick), later(most, behind.tick - 1n)];
    if (verdict === CERTAIN) least = largest(least, 0n);
    if (verdict === REVERSED) most = smallest(most, 0n);
  }
  const ways = isRelated ? waysOf(ahead, behind) : [];
  for (const both of ways.filter((each) => !each.includes(null))) {
    const [low, high] = alongWays(events, [first, second], both);
    if (largest(low, least) <= smallest(high, most)) [least, most] = [largest(low, least), smallest(high, most)];
  }
  verdict = most < 0n ? REVERSED : least > 0n ? CERTAIN : verdict;
  return {
    ...answer(events, first, second, verdict, least, most),
    mayNarrow: ways.some((each) => each.includes(null)),
  };
}

// A rule's pair brings the answer of `order` with it.
export function pairDifference(events, pair) {
  const { first, second, verdict, least, most, link } = events.data.pairs;
  const rule = events.data.rules[link[pair]];
  return { ...answer(events, first[pair], second[pair], verdict[pair], least[pair], most[pair]), rule };
}

// In the order of their rule if they are a pair, and else in that of their times.
export function pickedDifference(events, rows) {
  const pair = events.pairsOf(rows[0]).find((each) => events.pairsOf(rows[1]).includes(each));
  if (pair !== undefined) return pairDifference(events, pair);
  return difference(events, ...[...rows].sort((a, b) => signOf(events.time[a] - events.time[b]) || a - b));
}
