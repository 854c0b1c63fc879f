// Puts figures into page.html, whose attributes each name one, as in data-fact="best.score". Names from the
// log enter the page only as text, so none can be markup.

const factOf = (facts, path) => path.split(".").reduce((within, name) => within?.[name], facts);
const create = (tag, properties) => Object.assign(document.createElement(tag), properties);

// What data-as may say.
const FORMATS = {
  count: counted,
  mean: meanText,
  sum: sumText,
  percent,
  score: scoreText,
  weight: weightText,
  text: (value) => (value === "" ? "(no name)" : (value ?? "-")),
  rounds: (count) => `${counted(count)} round${count === 1 ? "" : "s"}`,
  period: labelOf,
  link: (view, text = labelOf(view)) => create("a", { href: addressOf(view), text }),
  stream: (view) => FORMATS.link(view, FORMATS.text(data.streams[view.stream])),
};

// What each attribute does with its figure. `each` repeats its element's template for the items of a list.
const FILLERS = {
  fact: (element, value) => element.replaceChildren(FORMATS[element.dataset.as ?? "text"](value)),
  answer: (element, kind) => (element.dataset.kind = kind),
  colour: (element, colour) => (element.style.background = colour ?? "none"),
  width: (element, share) => (element.style.width = `${100 * share}%`),
  rows: fillTable,
  chart: drawChart,
  each(element, items) {
    const template = element.firstElementChild;
    const copies = items.map((item) => fill(template.content.firstElementChild.cloneNode(true), item));
    element.replaceChildren(template, ...copies);
  },
};

// data-if and data-unless hide an element. data-with is a data-if that also brings its fields into reach.
function fill(element, outer) {
  const { with: inner, if: needed = inner, unless, each, chart } = element.dataset;
  if (needed) element.hidden = !factOf(outer, needed);
  if (unless) element.hidden = Boolean(factOf(outer, unless));
  if (element.hidden) return element;
  const facts = inner ? { ...outer, ...factOf(outer, inner) } : outer;
  // What an earlier view added to a list or a chart is about to be replaced.
  const children = [...element.children].slice(0, each || chart ? 1 : Infinity);
  for (const child of children) fill(child, facts);
  for (const [attribute, path] of Object.entries(element.dataset))
    FILLERS[attribute]?.(element, factOf(facts, path));
  return element;
}

// "store 2" comes before "store 10".
const compareNames = new Intl.Collator("en", { numeric: true }).compare;

// Blanks come last, whichever way it sorts.
function sortedBy(path, sign, rows) {
  const isBlank = (value) => value === undefined || value === null || Number.isNaN(value);
  const compare = (one, other) => (typeof one === "string" ? compareNames(one, other) : one - other);
  const order = (one, other) => isBlank(one) - isBlank(other) || sign * compare(one, other);
  return rows.toSorted((one, other) => order(factOf(one, path), factOf(other, path)));
}

function cellOf(header, row, place) {
  const cell = create(place ? "td" : "th", { className: header.className });
  cell.append(FORMATS[header.dataset.as ?? "text"](factOf(row, header.dataset.column)));
  Object.assign(cell.dataset, { title: header.textContent, tag: row.tag ?? "" });
  return cell;
}

// Each header names its column's figure. The headers stay, so the order that was chosen outlives the view.
function fillTable(table, rows) {
  const headers = [...table.tHead.rows[0].cells].filter((header) => !header.hidden);
  const { dataset, ariaSort } = headers.find((header) => header.ariaSort) ?? {};
  const sign = ariaSort === "ascending" ? 1 : -1;
  const sorted = ariaSort ? sortedBy(dataset.sort ?? dataset.column, sign, rows) : rows;
  table.tBodies[0]?.remove();
  const body = table.createTBody();
  for (const row of sorted)
    body.insertRow().append(...headers.map((header, place) => cellOf(header, row, place)));
  table.tHead.onclick = ({ target }) => {
    const order = target.parentNode.ariaSort === "ascending" ? "descending" : "ascending";
    for (const header of headers) header.ariaSort = header === target.parentNode ? order : null;
    fillTable(table, rows);
  };
}
