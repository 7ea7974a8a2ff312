// The keyboard's way from event to event. Each move returns what to say, and where.

import { clamp } from "./canvas.js";

function moveCursor(view, row) {
  view.cursor = row;
  const share = view.shareAt(view.xOfRow(row));
  if (share < 0.02 || share > 0.98) view.span = view.span.moved(share - 0.5);
  view.bringLanes([view.events.lane[row]]);
  view.draw();
  const { x, y } = view.spotOf(row);
  return { x, y, text: view.describe(row) };
}

// The next event in the cursor's lane, or the first in view if the cursor is not.
export function stepCursor(view, direction) {
  const [lanes, share] = [
    view.events.lanes(view.times),
    view.cursor === undefined ? -1 : view.shareAt(view.xOfRow(view.cursor)),
  ];
  const lane = view.events.lane[view.cursor] ?? view.order.find((number) => lanes[number].rows.length);
  if (lane === undefined) return null;
  const { rows, runs } = lanes[lane];
  const at = share >= 0 && share <= 1 ? rows.indexOf(view.cursor) + direction : runs.before(view.span, 0);
  return moveCursor(view, rows[clamp(at, 0, rows.length - 1)]);
}

export function changeLane(view, direction) {
  if (view.cursor === undefined) return stepCursor(view, 1);
  const lanes = view.events.lanes(view.times);
  const own = view.order.filter((number) => lanes[number].rows.length);
  const lane = own[clamp(own.indexOf(view.events.lane[view.cursor]) + direction, 0, own.length - 1)];
  return moveCursor(view, view.events.nearest(lane, view.events[view.times][view.cursor], view.times));
}
