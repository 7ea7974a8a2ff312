// Draw the charts, and tie the findings to them. `data-ready` is set once all are drawn.

const all = (selector) => [...document.querySelectorAll(selector)];
const cards = all(".finding");

function mark(finding) {
  cards.forEach((card, number) => card.classList.toggle("selected", number === finding));
}

const timeline = DATA.views.length && new Timeline(document.getElementById("timeline"), (finding) => {
  mark(finding);
  cards[finding].open = true;
  cards[finding].scrollIntoView({ block: "nearest" });
});

cards.forEach((card, finding) => card.querySelector("summary").addEventListener("click", () => {
  mark(finding);
  if (timeline) timeline.select(finding);
}));

all("[data-pin]").forEach((button) => button.addEventListener("click", () => {
  const pin = DATA.pins[button.dataset.pin];
  const chart = timeline ? timeline.element : document.querySelector("[data-clock]");
  mark(pin.finding);
  if (timeline) {
    timeline.zoomTo(pin);
  } else {
    chart.closest("details").open = true;
    zoomClock(chart, DATA.clocks[0], pin);
  }
  chart.scrollIntoView({ block: "nearest" });
}));

// A clock is drawn when it is first opened: a recording may have hundreds.
const clocks = all("[data-clock]").map((element) => {
  const card = element.closest("details");
  const draw = () => drawClock(element, DATA.clocks[element.dataset.clock]);
  return card.open ? draw() : card.addEventListener("toggle", draw, { once: true });
});
const latencies = all("[data-rule]").map((element) =>
  drawLatency(element, DATA.rules[element.dataset.rule][element.dataset.stage]));

Promise.all([timeline.ready, ...clocks, ...latencies]).then(() => {
  document.body.dataset.ready = "true";
});
