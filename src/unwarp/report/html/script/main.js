// Make the charts, and tie the page's buttons to them. `data-ready` says when all were drawn, in ms.

import { readColours } from "./canvas.js";
import { clockChart, latencyChart } from "./charts.js";
import { loadData } from "./data.js";
import { difference } from "./differences.js";
import { all, copyCommand, element, onClick, one, unfold } from "./dom.js";
import { Events } from "./events.js";
import { inspect } from "./inspector.js";
import { plots } from "./plot.js";
import { search } from "./search.js";
import { parsedTargets, showOnClock, showRows, showTarget } from "./targets.js";
import { inSeconds } from "./time.js";
import { Timeline } from "./timeline.js";

const darkSystem = matchMedia("(prefers-color-scheme: dark)");

function recolour() {
  readColours();
  for (const plot of plots) plot.redraw();
}

darkSystem.addEventListener("change", recolour);
onClick("#theme", () => {
  const { dataset } = document.documentElement;
  dataset.theme = (dataset.theme ? dataset.theme === "dark" : darkSystem.matches) ? "light" : "dark";
  recolour();
});
onClick(".copy", copyCommand);
readColours();

const report = await loadData();
const places = parsedTargets(report.targets);
const clockCharts = [];
const stretchCommand = one(".stretch code");
const stretchWords = stretchCommand?.textContent;

// A clock is drawn when it is first opened: there may be hundreds.
function chartOfClock(number) {
  clockCharts[number] ??= clockChart(one(`[data-clock="${number}"]`), report.clocks[number]);
  return clockCharts[number];
}

function markFinding(number) {
  for (const card of all(".finding")) card.classList.toggle("selected", card.id === `finding-${number}`);
}

function goToCard(card) {
  unfold(card);
  card.scrollIntoView({ block: "nearest" });
  one("canvas, summary", card).focus({ preventScroll: true });
}

function setCaption(target) {
  const link = (text, card) => element("button", { className: "link", onclick: () => goToCard(card) }, text);
  const parts = [
    target.text,
    "finding" in target && link("The finding", one(`#finding-${target.finding}`)),
    "clock" in target && link("The clock, zoomed to it", one(`[data-clock="${target.clock}"]`)),
  ];
  Object.assign(one("#caption"), { hidden: !target.text }).replaceChildren(...parts.filter(Boolean));
}

const view =
  one("#lanes") &&
  new Timeline(one("#events"), new Events(report), Object.values(places), {
    onPick: (rows) => inspect(one("#picked"), view.events, rows),
    onPin: (pin) => goTo(pin),
    onMove: (span) =>
      stretchCommand?.replaceChildren(
        `${stretchWords} --begin ${inSeconds(span.at(0))} --end ${inSeconds(span.at(1))}`,
      ),
  });

function setTimes(times) {
  for (const button of all("[data-times]")) button.setAttribute("aria-pressed", button.dataset.times === times);
  if (times !== view.times) view.setTimes(times);
}

function goToEvents() {
  const menu = one("#island");
  if (menu) menu.selectedIndex = view.island;
  one("#events .card").scrollIntoView({ block: "start" });
  view.canvas.focus({ preventScroll: true });
}

function goTo(target) {
  markFinding(target.finding);
  if ("clock" in target) {
    unfold(one(`[data-clock="${target.clock}"]`));
    showOnClock(chartOfClock(target.clock), target);
  }
  if (!view) return goToCard(one(`[data-clock="${target.clock}"]`));
  if (!target.rows) setTimes("time");
  showTarget(view, target);
  setCaption(target);
  goToEvents();
}

function find(query) {
  one("#search input").value = query;
  return search(one("#matches"), view, query);
}

onClick("[data-go]", (button) => goTo(places[button.dataset.go]));
onClick("[data-times]", (button) => setTimes(button.dataset.times));
onClick("[data-search]", (button) => find(`"${button.textContent}"`).then(goToEvents));
onClick("#matches button", (button) => {
  setCaption({});
  showRows(view, [Number(button.value)]);
  goToEvents();
});
one("#search")?.addEventListener("input", ({ target }) => search(one("#matches"), view, target.value));
one("#search input")?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  find(event.target.value).then(() => one("#matches button")?.click());
});
one("#island")?.addEventListener("change", ({ target }) => {
  view.island = target.selectedIndex;
  view.go(view.whole());
});
if (one("#island")) one("#island").selectedIndex = view.island;

for (const root of all("[data-link]")) latencyChart(root, report.latencies[root.dataset.link][root.dataset.stage]);
for (const root of all("[data-clock]")) {
  const card = root.closest("details");
  const drawIfOpen = () => card.open && chartOfClock(root.dataset.clock).draw();
  card.addEventListener("toggle", drawIfOpen);
  drawIfOpen();
}
for (const plot of plots) plot.draw();
// The fields come second, so that the first drawing need not wait for them.
requestAnimationFrame(() => setTimeout(() => view?.events.lines().then(() => view.redraw())));

// For the tests, the benchmark and the browser's console.
globalThis.unwarp = { view, plots, clockCharts, difference };
document.body.dataset.ready = Math.ceil(performance.now());
