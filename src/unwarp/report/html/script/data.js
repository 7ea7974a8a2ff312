// Unpack what `packing.py` packed.

function inflated(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

// The low and the high half of each value. Sums of those are far quicker than sums of BigInts.
export const halvesOf = (column) => new Int32Array(column.buffer, column.byteOffset, 2 * column.length);

function addTo(halves, at, other, from) {
  const low = (halves[at] >>> 0) + (other[from] >>> 0);
  halves[at] = low;
  halves[at + 1] += other[from + 1] + (low > 0xffffffff);
}

async function unpackedColumn(packed) {
  const planes = new Uint8Array(await inflated(packed.planes).arrayBuffer());
  const count = planes.length / 8;
  const column = new BigInt64Array(count);
  const halves = halvesOf(column);
  for (let row = 0; row < count; row++) {
    for (let half = 0, at = row; half < 2; half++, at += 4 * count) {
      halves[2 * row + half] =
        planes[at] | (planes[at + count] << 8) | (planes[at + 2 * count] << 16) | (planes[at + 3 * count] << 24);
    }
    if (row) addTo(halves, 2 * row, halves, 2 * row - 2);
  }
  if (!packed.small) return column;
  const numbers = new Float64Array(count);
  for (let row = 0; row < count; row++) numbers[row] = halves[2 * row + 1] * 2 ** 32 + (halves[2 * row] >>> 0);
  return numbers;
}

async function unpackTable(table) {
  const columns = Object.entries(table).filter(([, packed]) => packed.planes);
  const values = await Promise.all(columns.map(([, packed]) => unpackedColumn(packed)));
  columns.forEach(([name, { plus }], number) => {
    table[name] = values[number];
    if (!plus) return;
    const [halves, base] = [halvesOf(table[name]), halvesOf(table[plus])];
    for (let at = 0; at < halves.length; at += 2) addTo(halves, at, base, at);
  });
}

export async function loadData() {
  const data = JSON.parse(document.getElementById("data").textContent);
  await Promise.all([data.events, data.pairs, data.steps, data.bins ?? {}].map(unpackTable));
  return data;
}

// A line for each event. They are the bulk of the page, and the first drawing needs none.
export async function loadFields() {
  return (await inflated(document.getElementById("fields").textContent).text()).split("\n");
}
