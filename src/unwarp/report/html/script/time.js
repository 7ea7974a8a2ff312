// Times are BigInts of nanoseconds. Only a difference of two ever becomes a Number.

export const OPEN_EARLY = -(2n ** 63n);
export const OPEN_LATE = 2n ** 63n - 1n;
export const SECOND = 10n ** 9n;

export const isOpen = (ns) => ns === OPEN_EARLY || ns === OPEN_LATE;
export const later = (ns, by) => (isOpen(ns) ? ns : ns + by);
// Math.min and Math.max take no BigInts.
export const smallest = (...values) => values.reduce((a, b) => (b < a ? b : a));
export const largest = (...values) => values.reduce((a, b) => (b > a ? b : a));
export const signOf = (value) => (value > 0) - (value < 0);
export const roundedDown = (ns, step) => ns - (((ns % step) + step) % step);

export const commas = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
export const counted = (count, noun) => `${commas(count)} ${noun}${count === 1 ? "" : "s"}`;

export function inSeconds(ns) {
  const size = ns < 0n ? -ns : ns;
  return `${ns < 0n ? "-" : ""}${size / SECOND}.${String(size % SECOND).padStart(9, "0")}`;
}

// With every digit, since a rounded bound would be no bound.
export function exactly(ns) {
  if (isOpen(ns)) return "open";
  return ns > -SECOND && ns < SECOND ? `${commas(ns)} ns` : `${inSeconds(ns)} s`;
}

export const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

export const unitOf = (ns) => UNITS.find(([size]) => Math.abs(ns) >= size) ?? UNITS.at(-1);

export function roughly(ns, digits = 4) {
  const [size, unit] = unitOf(Number(ns));
  return `${Number((Number(ns) / size).toPrecision(digits))} ${unit}`;
}
