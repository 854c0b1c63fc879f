// Building blocks of the page. Names from the log enter it only as text nodes, so none can be markup.

// `tag` may end in classes, as in "p.note". Children may be nested in arrays, and falsy ones are left out.
function element(tag, { dataset, ...properties } = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = Object.assign(document.createElement(name), properties);
  Object.assign(made.dataset, dataset);
  made.classList.add(...classes);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

const paragraph = (...words) => element("p", {}, ...words);
const note = (...words) => element("p.note", {}, ...words);
const heading = (words) => element("h3", {}, words);
const strong = (words) => element("b", {}, words);
const swatch = (colour) => element("i.swatch", { style: `background: ${colour}` });
const capitalised = (words) => words[0].toUpperCase() + words.slice(1);

const streamName = (stream) => data.streams[stream] || "(no name)";

// An address may give a stream, from, to and an expert.
const addressWith = (fields) =>
  `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined))}`;

function addressOf(view) {
  const [from, to] = endsOf(view).map((end) => end.exact);
  return addressWith({ stream: data.streams[view.stream], from, to, expert: view.expert });
}

// Browsers break lines at hyphens, as in dates and options, unless each piece is a block.
const unbroken = (pieces, joint) =>
  pieces.flatMap((piece) => [joint, element("span.unbroken", {}, piece)]).slice(1);

const periodText = (period) => unbroken(labelsOf(period), " to ");
const linkTo = (view, words = periodText(view), ariaCurrent = null) =>
  element("a", { href: addressOf(view), ariaCurrent }, words);

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

function commandFor(view) {
  const [from, to] = endsOf(view).map((end) => end.exact);
  const stream = view.stream === null ? [] : [`--stream=${data.streams[view.stream]}`];
  // An audit refuses a start that takes in pruned rounds. With no start, it begins after them.
  const start = data.startsAtPruning && view.start === 0 ? [] : ["--from", from];
  const words = [...data.command, ...stream, ...start, "--to", to].map(quoted);
  return element("code", { id: "command" }, unbroken(words, " "));
}

function tile([name, value, meaning]) {
  const figure = element("dd", {}, strong(value), element("small", {}, meaning));
  return element("div", {}, element("dt", {}, name), figure);
}

const tiles = (figures) => element("dl.tiles", {}, figures.filter(Boolean).map(tile));

const figureOf = (title, kind, ...contents) =>
  element(`figure.${kind}`, { ariaLabel: title }, element("figcaption", {}, title), contents);
