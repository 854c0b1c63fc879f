// The page's data: tables of sums, under the scorer's names. A row is one name in one slot of one stream.
// A slot is a stretch of time, or of rounds in a log with no times. A view is the slots from `start` up to
// `stop`, and a stream's number, or null for all streams.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

async function inflated(base64) {
  const { body } = await fetch(`data:;base64,${base64}`);
  return new Response(body.pipeThrough(new DecompressionStream("gzip")));
}

const numbersOf = async (base64) => new Float64Array(await (await inflated(base64)).arrayBuffer());
const slots = await (await inflated(data.slots)).json();
for (const table of Object.values(data.tables))
  table.columns = await Promise.all(table.columns.map(numbersOf));

// For each name in the view, the sum of each field.
function sumsOf(tableName, { start, stop, stream }) {
  if (!data.tables[tableName]) return [];
  const { names, fields, columns } = data.tables[tableName];
  const [firstRows, streams, places, ...values] = columns;
  const found = [];
  for (let row = firstRows[start]; row < firstRows[stop]; row++) {
    if (stream !== null && streams[row] !== stream) continue;
    const sums = (found[places[row]] ??= fields.map(() => 0));
    for (let at = 0; at < sums.length; at++) sums[at] += values[at][row];
  }
  const byField = (sums) => Object.fromEntries(fields.map((field, at) => [field, sums[at]]));
  return found.flatMap((sums, place) => ({ name: names[place], ...byField(sums) }));
}

const totalOf = (tableName, view) => sumsOf(tableName, view)[0];
const named = (rows, name) => rows.find((row) => row.name === name);
