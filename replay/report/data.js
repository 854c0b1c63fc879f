// The page's data: tables of sums, under the scorer's names. A row holds one slot of one stream, for one name.
// A slot is a stretch of time, or of rounds in a log with no times. A period is slots `start` up to `stop`.

const data = JSON.parse(document.getElementById("data").textContent);
const { slots, tables, words } = data;
const hasExperts = () => Boolean(tables.experts);

function inflated(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// A column is stored as the first bytes of all its numbers, then the second bytes, and so on.
async function numbersOf(base64) {
  const planes = new Uint8Array(await inflated(base64).arrayBuffer());
  const count = planes.length / 8;
  const bytes = new Uint8Array(planes.length);
  for (let index = 0; index < bytes.length; index++)
    bytes[index] = planes[(index & 7) * count + (index >> 3)];
  return new Float64Array(bytes.buffer);
}

async function unpackData() {
  const unpack = (table) =>
    Object.keys(table).map(async (name) => (table[name] = await numbersOf(table[name])));
  await Promise.all([slots, ...Object.values(tables)].flatMap(unpack));
  for (const table of Object.values(tables)) {
    indexes.set(table, rowsByStream(table));
    if (table.our_loss) restoreOurLosses(table);
  }
}

// To save room, our loss beside a forecaster is NaN where it is simply our loss in that slot and stream.
function restoreOurLosses({ our_loss, slot, stream }) {
  const { issued } = tables;
  let same = 0;
  our_loss.forEach((loss, row) => {
    while (issued.slot[same] !== slot[row] || issued.stream[same] !== stream[row]) same++;
    if (Number.isNaN(loss)) our_loss[row] = issued.loss[same];
  });
}

// The numbers of a table's rows, in order of slot: for each stream, and under null for them all.
function rowsByStream(table) {
  const rows = Array.from(table.slot.keys());
  return Map.groupBy(rows, (row) => table.stream[row]).set(null, rows);
}

const indexes = new Map();

// A view is a period and a stream's index, or null for all streams.
function rowsIn(table, { start, stop, stream }) {
  const rows = indexes.get(table).get(stream) ?? [];
  function placeOf(slot) {
    let [low, high] = [0, rows.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (table.slot[rows[middle]] < slot) low = middle + 1;
      else high = middle;
    }
    return low;
  }
  return rows.slice(placeOf(start), placeOf(stop));
}

// For each name in the view, the sum of each column. `index` is the name's place among the table's names.
function sumsOf(tableName, view) {
  const table = tables[tableName];
  if (!table) return [];
  const fields = Object.keys(table).filter((field) => !["slot", "stream", "name"].includes(field));
  // Typed arrays are several times as fast here as fields by name.
  const [columns, found] = [fields.map((field) => table[field]), []];
  for (const row of rowsIn(table, view)) {
    const sums = (found[table.name[row]] ??= new Float64Array(fields.length));
    for (let place = 0; place < sums.length; place++) sums[place] += columns[place][row];
  }
  return found.flatMap((sums, index) => {
    const named = Object.fromEntries(fields.map((field, place) => [field, sums[place]]));
    return { index, name: data.names[tableName][index], ...named };
  });
}

const totalOf = (tableName, view) => sumsOf(tableName, view)[0];
