// Where links lead: a finding's place, a cut, a slow pair, or an event that was searched for.

import { Span } from "./range.js";
import { largest, smallest } from "./time.js";

const BESIDE = 3; // events on each side of a lone one
const NEAR = 10;

export function parsedTargets(targets) {
  for (const target of Object.values(targets)) {
    for (const name of ["time", "end"]) if (name in target) target[name] = BigInt(target[name]);
  }
  return targets;
}

// The event at a place's offset, or else the nearest in time, if the page holds those around it.
function rowOf(timeline, { lanes, time, offset }) {
  const { events } = timeline;
  const distance = (row) => Math.abs(Number(events.time[row] - time));
  const exact = lanes.flatMap((lane) => events.lanes("time")[lane].rows.filter((row) => events.offset[row] === offset));
  const near = lanes.map((lane) => events.nearest(lane, time)).filter((row) => row !== undefined);
  const isHeld = (row) =>
    timeline.stretches?.some(([begin, end]) => [time, events.time[row]].every((ns) => ns >= begin && ns <= end)) ??
    true;
  return (exact.length ? exact : near.filter(isHeld)).sort((a, b) => distance(a) - distance(b))[0];
}

function islandOf(timeline, ns) {
  const distances = timeline.islands.map(([begin, end]) => largest(begin - ns, ns - end));
  return distances.indexOf(smallest(...distances));
}

// Its neighbours in its file, which are what a finding about order is about. Those that are far
// beside the finding's size would hide it.
function withNeighbours(timeline, row, size) {
  const { events } = timeline;
  const rows = Array.from({ length: 2 * BESIDE + 1 }, (_, at) => row + at - BESIDE);
  const isNext = (other) =>
    events.stream[other] === events.stream[row] && events.position[other] - events.position[row] === other - row;
  const own = rows.filter((other) => isNext(other) && islandOf(timeline, events.time[other]) === timeline.island);
  const near = own.filter((other) => Math.abs(Number(events.time[other] - events.time[row])) <= NEAR * size);
  return near.some((other) => events.time[other] !== events.time[row]) ? near : own;
}

export function showRows(timeline, rows, size = 0) {
  timeline.island = islandOf(timeline, timeline.events.time[rows[0]]);
  timeline.cursor = rows[0];
  timeline.pick(rows);
  timeline.zoomTo(timeline.focus.length > 1 ? timeline.focus : withNeighbours(timeline, rows[0], size));
}

export function showTarget(timeline, target) {
  const { lanes = [], stretch } = target;
  const [time, end = time] = stretch?.map(BigInt) ?? [target.time, target.end];
  const isCut = target.isCut || stretch;
  Object.assign(timeline, { target, lit: lanes });
  const row =
    target.rows || isCut || time === undefined
      ? undefined
      : rowOf(timeline, { ...target, lanes: lanes.length ? lanes : timeline.order });
  if (target.rows || row !== undefined) {
    const broken =
      target.code === "causality" && timeline.events.pairsOf(row).find((pair) => timeline.data.pairs.verdict[pair]);
    const { first, second } = timeline.data.pairs;
    return showRows(
      timeline,
      target.rows ?? (Number.isInteger(broken) ? [first[broken], second[broken]] : [row]),
      target.size,
    );
  }
  timeline.pick([]);
  timeline.bringLanes(lanes);
  if (time === undefined) return timeline.go(timeline.whole());
  timeline.island = islandOf(timeline, time);
  timeline.go(
    end > time ? Span.over(time, end, 0.4) : Span.over(time, time, 0).zoomed(timeline.whole().length / 40_000),
  );
}

// A clock is seen best with some of its evidence on either side.
export function showOnClock(chart, { clockTimes }) {
  const [begin, end] = clockTimes.map(BigInt);
  const spare = BigInt(Math.round(chart.whole().length / 25));
  chart.go(Span.over(begin - spare, end + spare, 0));
}
