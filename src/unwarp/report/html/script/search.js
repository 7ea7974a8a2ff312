// Find events by name and field. Every word of a query must match.

import { element, one } from "./dom.js";
import { fieldsOf } from "./inspector.js";
import { commas, counted, inSeconds, signOf } from "./time.js";

const MOST_LISTED = 100;

const literal = (text) => text.replace(/[.+?^${}()|[\]\\]/g, "\\$&").replace(/\*+/g, "\\S*");

// `id=17` is a field with that whole value, in any base. Any other word may be part of anything.
function wordPattern(word) {
  const [, field, value] = word.match(/^([^="]+)="?(.+?)"?$/) ?? [];
  if (!field) return new RegExp(literal(word.replace(/^"(.+)"$/, "$1")), "i");
  const number = /^(\d+|0x[\da-f]+)$/i.test(value) && BigInt(value);
  const spellings = number === false ? literal(value) : `${literal(value)}|${number}|0x${number.toString(16)}`;
  return new RegExp(`(?<![\\w.])${literal(field)}="?(${spellings})(?![^\\s",}\\]()])`, "i");
}

function matching(events, lines, query) {
  const found = new Uint8Array(events.length).fill(1);
  for (const word of query.replace(/\s*=\s*/g, "=").match(/(?:"[^"]*"|\S)+/g)) {
    const pattern = wordPattern(word);
    const names = events.data.names.map((name) => pattern.test(name));
    for (let row = 0; row < events.length; row++) found[row] &&= names[events.name[row]] || pattern.test(lines[row]);
  }
  return found;
}

export async function search(root, timeline, query) {
  const { events } = timeline;
  const lines = await events.lines();
  const found = query.trim() ? matching(events, lines, query) : null;
  timeline.search(found);
  root.hidden = !found;
  if (!found) return;
  const count = timeline.matches.reduce((sum, { rows }) => sum + rows.length, 0);
  const firsts = timeline.matches.flatMap(({ rows }) => rows.slice(0, MOST_LISTED));
  const items = firsts
    .sort((a, b) => signOf(events.time[a] - events.time[b]))
    .slice(0, MOST_LISTED)
    .map((row) => {
      const text = `${inSeconds(events.time[row])} ${events.nameOf(row)} ${fieldsOf(events.nameOf(row), lines[row])}`;
      return element(
        "li",
        {},
        element("button", { className: "link", value: row }, element("code", {}, text.slice(0, 300))),
      );
    });
  const listed = count > MOST_LISTED ? `; these are the first ${commas(MOST_LISTED)}` : "";
  one("p", root).textContent = count
    ? `Found ${counted(count, "event")}, marked in yellow${listed}.`
    : "No event matches.";
  one("ul", root).replaceChildren(...items);
}
