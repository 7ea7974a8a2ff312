// A lane for each stream. The stored bins are counted afresh into columns at every zoom.

const LANES_A_PAGE = 32;
const COLUMNS = 400;
const PINS_A_LANE = 90;
const LANE_PIXELS = 46;
// From a lane's top, as fractions of its height.
const [PIN, PEAK, BASE, PACKETS] = [0.1, 0.24, 0.8, 0.88];

function columnsOf(lane, [from, to]) {
  const counts = new Array(COLUMNS).fill(0);
  const scale = COLUMNS / (to - from);
  let begin = lane.start;
  lane.steps.forEach((step, row) => {
    begin += step * lane.width;
    const [left, width] = [(begin - from) * scale, lane.width * scale];
    const stop = Math.min(Math.floor(left + width), COLUMNS - 1);
    for (let column = Math.max(Math.floor(left), 0); column <= stop; column++) {
      const outside = Math.max(column - left, 0) + Math.max(left - column - 1 + width, 0);
      counts[column] += lane.counts[row] * Math.max(1 - outside / width, 0);
    }
  });
  return counts;
}

function hoverPoints(points) {
  const [x, y, hovertext] = [0, 1, 2].map((field) => points.map((point) => point[field]));
  return { x, y, hovertext, mode: "markers", marker: { opacity: 0 }, hoverinfo: "text" };
}

function densityTraces(lane, label, top, range) {
  const counts = columnsOf(lane, range);
  const [peak, width] = [Math.max(...counts), (range[1] - range[0]) / COLUMNS];
  const [x, y, hovertext] = [[], [], []];
  [...counts, 0].forEach((count, column) => {
    x.push(seconds(range[0] + column * width));
    // A lone event stays visible beside a burst.
    y.push(top + BASE - (count && Math.max(count / peak, 0.08)) * (BASE - PEAK));
    const amount = count && count < 0.5 ? "under 1 event" : `about ${counted(count, "event")}`;
    hovertext.push(`${wrapped(label)}<br>${amount} here, ${commas((count / width) * SECOND)} a second`);
  });
  const outline = [x.flatMap((each) => [each, each]), [top + BASE, ...y.flatMap((each) => [each, each]).slice(0, -1)]];
  return [shapes([outline], colour("events")), line(x, y, "transparent", { hovertext, hoverinfo: "text" })];
}

function spanTraces(lane, top, [from, to]) {
  const thinnest = (to - from) / COLUMNS / 2;
  const visible = (spans) => spans
    .filter(([begin, end]) => end >= from && begin <= to)
    .map(([begin, end, ...counts]) => [Math.max(begin, from), Math.min(end, to), ...counts]);
  const box = ([begin, end], high, low) =>
    between([begin, Math.max(end, begin + thinnest)].map(seconds), [high, high], [low, low]);
  const middle = ([begin, end]) => seconds((begin + end) / 2);
  const [packets, losses] = [visible(lane.packets), visible(lane.losses)];
  // Every other packet hangs lower, so that neighbours that touch or overlap can be told apart.
  const packetBoxes = packets.map((span, row) => {
    const edge = top + PACKETS + (row % 2 ? 0 : -0.06);
    return box(span, edge, edge + 0.06);
  });
  const lost = ([, , packetCount, eventCount]) =>
    [eventCount && counted(eventCount, "event"), packetCount && counted(packetCount, "packet")].filter(Boolean);
  return [
    shapes(losses.map((span) => box(span, top + PEAK, top + BASE)), colour("lost"), { name: "losses" }),
    shapes(packetBoxes, colour("packets"), { name: "packets" }),
    hoverPoints([
      ...packets.map((span) => [middle(span), top + PACKETS, `${counted(span[2], "packet")} with ${counted(span[3], "event")}`]),
      ...losses.map((span) => [middle(span), top + 0.5, `lost: ${lost(span).join(" and ")}`]),
    ]),
  ];
}

class Timeline {
  constructor(element, onPick) {
    this.element = element;
    this.pins = Object.values(DATA.pins);
    this.selected = null;
    this.views = this.menu("view", DATA.views.map((view) => view.title), () => this.show(null));
    const pageTitles = [];
    for (let first = 0; first < DATA.lanes.length; first += LANES_A_PAGE) {
      pageTitles.push(`lanes ${first + 1} to ${Math.min(first + LANES_A_PAGE, DATA.lanes.length)} of ${DATA.lanes.length}`);
    }
    this.pages = this.menu("lane-page", pageTitles, () => this.show(this.range));
    this.pages.hidden = pageTitles.length < 2;
    document.getElementById("far-apart").hidden = DATA.views.length < 2;
    const sizes = DATA.views.map((view) => view.events);
    this.views.selectedIndex = sizes.indexOf(Math.max(...sizes));
    this.ready = this.show(null).then(() => {
      element.on("plotly_click", ({ points }) => points[0].customdata && onPick(points[0].customdata.finding));
      element.on("plotly_doubleclick", () => this.show(null));
      element.on("plotly_relayout", (change) => {
        if (Object.keys(change).some((key) => key.startsWith("xaxis.range"))) {
          this.show(element.layout.xaxis.range.map((each) => each * SECOND));
        }
      });
    });
  }

  menu(id, titles, onChange) {
    const select = document.getElementById(id);
    select.append(...titles.map((title) => new Option(title)));
    select.addEventListener("change", onChange);
    return select;
  }

  get view() {
    return DATA.views[this.views.selectedIndex];
  }

  // All of the view's events, and the packets and findings that lie near them.
  whole() {
    const length = this.view.length || 1000;
    const within = (reach) => (time) => time >= -reach && time <= length + reach;
    const times = [
      ...this.view.lanes.flatMap((lane) => lane.packets.flatMap((span) => span.slice(0, 2))).filter(within(length / 10)),
      ...this.pins.filter((pin) => pin.view === this.views.selectedIndex).map((pin) => pin.time).filter(within(length)),
    ];
    const [from, to] = [Math.min(0, ...times), Math.max(length, ...times)];
    return [from - length / 80, to + length / 80];
  }

  select(finding) {
    this.selected = finding;
    return this.show(this.range);
  }

  zoomTo(pin) {
    this.views.selectedIndex = pin.view;
    if (pin.lane !== null) this.pages.selectedIndex = Math.floor(pin.lane / LANES_A_PAGE);
    this.selected = pin.finding;
    const half = Math.max(this.view.length / 40, 100);
    return this.show([pin.time - half, pin.time + half]);
  }

  // Of pins that would hide each other, keep the selected finding's, or else the worst.
  apart(pins) {
    const [kept, width] = [new Map(), (this.range[1] - this.range[0]) / PINS_A_LANE];
    for (const pin of [...pins.filter((pin) => pin.finding === this.selected), ...pins]) {
      const slot = `${pin.lane} ${Math.round(pin.time / width)}`;
      if (!kept.has(slot)) kept.set(slot, pin);
    }
    return [...kept.values()].reverse();
  }

  pinTrace(pins, first) {
    const isSelected = (pin) => pin.finding === this.selected;
    return {
      name: "findings",
      x: pins.map((pin) => seconds(pin.time)),
      y: pins.map((pin) => (pin.lane === null ? -0.25 : pin.lane - first + PIN)),
      customdata: pins,
      hovertext: pins.map((pin) => `<b>${pin.verdict} ${literal(pin.code)}</b><br>${wrapped(pin.detail)}`),
      hoverinfo: "text",
      mode: "markers",
      marker: {
        symbol: "triangle-down",
        opacity: 1,
        size: pins.map((pin) => (isSelected(pin) ? 16 : 11)),
        color: pins.map((pin) => colour(pin.verdict)),
        line: { width: 0 },
      },
    };
  }

  show(range) {
    this.range = range = range ?? this.whole();
    const first = this.pages.selectedIndex * LANES_A_PAGE;
    const lanes = DATA.lanes.slice(first, first + LANES_A_PAGE);
    const onPage = (pin) => pin.lane === null || (pin.lane >= first && pin.lane < first + lanes.length);
    const pins = this.apart(this.pins.filter((pin) => pin.view === this.views.selectedIndex && onPage(pin)));
    const traces = lanes.flatMap(({ label }, row) => {
      const lane = this.view.lanes[first + row];
      return [...spanTraces(lane, row, range), ...densityTraces(lane, label, row, range)];
    });
    const short = (label) => (label.length > 40 ? `…${label.slice(-39)}` : label);
    const ticks = lanes.map(({ label, note }, row) => [row + 0.55, `<b>${literal(short(label))}</b><br>${note}`]);
    const top = pins.some((pin) => pin.lane === null) ? -0.5 : -0.08;
    if (top === -0.5) ticks.push([-0.25, "no one stream"]);
    const height = (lanes.length - top) * LANE_PIXELS * (lanes.length < 3 ? 1.5 : 1) + 50;
    this.element.style.height = `${height}px`;
    return Plotly.react(this.element, [...traces, this.pinTrace(pins, first)], layout({
      height,
      xaxis: elapsedAxis(this.view.origin, { range: range.map(seconds), gridcolor: colour("rule") }),
      yaxis: axis({
        range: [lanes.length, top], fixedrange: true, showgrid: false, zeroline: false, ticklabelstandoff: 8,
        tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, text]) => text),
      }),
    }), { ...CONFIG, doubleClick: false });
  }
}
