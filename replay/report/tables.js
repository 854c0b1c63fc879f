// Tables that can be sorted. A column is { title, value, text, cell }: `value(row)` sorts it. It is shown by
// `cell(row)` if there is one, and else by `text(value)`. Columns with `text` hold numbers.

// By a table's name or a fold's: how the reader left it. That outlives a change of view, and so Back.
const arrangements = new Map();
const arrangementOf = (name) => arrangements.get(name) ?? arrangements.set(name, {}).get(name);

// "store 2" comes before "store 10".
const compareNames = new Intl.Collator("en", { numeric: true }).compare;

// Blanks come last, whichever way it sorts.
function sortedBy({ value }, sign, rows) {
  const isBlank = (row) => value(row) === undefined || Number.isNaN(value(row));
  const compare = (left, right) => (typeof left === "string" ? compareNames(left, right) : left - right);
  return rows.toSorted(
    (left, right) => isBlank(left) - isBlank(right) || sign * compare(value(left), value(right)),
  );
}

function tableRow(columns, row) {
  const cells = columns.map(({ title, value, text, cell }, place) => {
    const contents = cell ? cell(row) : text ? text(value(row)) : (value(row) ?? "-");
    if (place === 0) return element("th", { scope: "row" }, contents);
    return element(text ? "td.number" : "td", { dataset: { title } }, contents);
  });
  return element("tr", {}, cells);
}

function table(name, allColumns, rows, firstRows = 10) {
  const [columns, arranged, body] = [allColumns.filter(Boolean), arrangementOf(name), element("tbody")];
  const button = (tag, words, change) =>
    element(tag, { type: "button", onclick: () => (Object.assign(arranged, change()), fill()) }, words);
  const more = button("button.more", `Show all ${counted(rows.length)}`, () => ({ showsAll: true }));
  const headers = columns.map(({ title, text }) => {
    const sort = () => ({ title, sign: arranged.title === title ? -arranged.sign : 1 });
    return element(text ? "th.number" : "th", { scope: "col" }, button("button", title, sort));
  });
  function fill() {
    const place = columns.findIndex((column) => column.title === arranged.title);
    const sorted = place < 0 ? rows : sortedBy(columns[place], arranged.sign, rows);
    const shown = arranged.showsAll ? sorted : sorted.slice(0, firstRows);
    const order = arranged.sign > 0 ? "ascending" : "descending";
    headers.forEach((header, index) => (header.ariaSort = index === place ? order : null));
    body.replaceChildren(...shown.map((row) => tableRow(columns, row)));
    more.hidden = shown.length === rows.length;
  }
  fill();
  const head = element("thead", {}, element("tr", {}, headers));
  const whole = element("table", { ariaLabel: name }, head, body);
  return element("div.listing", {}, scroller(name, whole), more);
}

const scroller = (name, contents) => element("div.scroller", { role: "group", ariaLabel: name }, contents);

function foldedTable(title, name, columns, rows) {
  const arranged = arrangementOf(name);
  const summary = element("summary", { onclick: () => (arranged.isOpen = !fold.open) }, title);
  const fold = element("details", { open: arranged.isOpen }, summary, table(name, columns, rows, Infinity));
  return fold;
}
