// Unpack what `packing.py` packed.

function decoded(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return bytes;
}

async function inflated(text) {
  const { readable, writable } = new DecompressionStream("deflate");
  const [reader, writer, parts] = [readable.getReader(), writable.getWriter(), []];
  writer.write(Uint8Array.fromBase64?.(text) ?? decoded(text));
  writer.close();
  for (let part = await reader.read(); !part.done; part = await reader.read()) parts.push(part.value);
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let done = 0;
  for (const part of parts) {
    whole.set(part, done);
    done += part.length;
  }
  return whole;
}

// The low and the high half of each value. Sums of those are far quicker than sums of BigInts.
export const halvesOf = (column) => new Int32Array(column.buffer, column.byteOffset, 2 * column.length);

function addTo(halves, at, other, from) {
  const low = (halves[at] >>> 0) + (other[from] >>> 0);
  halves[at] = low;
  halves[at + 1] += other[from + 1] + (low > 0xffffffff);
}

async function unpackedColumn({ planes, used, count, isSummed, isSmall }) {
  const [bytes, column] = [used.length && (await inflated(planes)), new BigInt64Array(count)];
  const [laid, halves] = [new Uint8Array(column.buffer), halvesOf(column)];
  used.forEach((plane, number) => {
    for (let row = 0; row < count; row++) laid[8 * row + plane] = bytes[number * count + row];
  });
  for (let at = 0; at < 2 * count && used.length; at += 2) {
    const sign = -(halves[at] & 1);
    halves[at] = ((halves[at] >>> 1) | (halves[at + 1] << 31)) ^ sign;
    halves[at + 1] = (halves[at + 1] >>> 1) ^ sign;
    if (at && isSummed) addTo(halves, at, halves, at - 2);
  }
  if (!isSmall) return column;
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
  return new TextDecoder().decode(await inflated(document.getElementById("fields").textContent)).split("\n");
}
