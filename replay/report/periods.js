// Periods as people write and read them. The two ends of each slot come as text: a round's number,
// or a time on the clocks of the log's zone, with its offset. So the reader's own zone plays no part.

const TIME =
  /^(?<year>\d{4})(?:[- ]?Q(?<quarter>[1-4])|[-/.](?<month>\d\d?)(?:[-/.](?<day>\d\d?)(?:[T ]+(?<time>(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?) *(?<offset>Z|[+-]\d\d:\d\d(?::\d\d)?)?)?)?)?$/i;

function microsecondsOf(time) {
  const [hours = 0, minutes = 0, seconds = 0] = time.match(/[\d.]+/g) ?? [];
  return (time[0] === "-" ? -1 : 1) * Math.round(3600e6 * hours + 60e6 * minutes + 1e6 * seconds);
}

// The first and last microsecond that a text names, as clocks show them, and those clocks' offset if it says.
function parseTime(text) {
  const { year, quarter, month, day, time, offset } = TIME.exec(text)?.groups ?? {};
  const firstMonth = quarter ? 3 * quarter - 3 : (month ?? 1) - 1;
  const midnight = (months, date) => 1000 * new Date(0).setUTCFullYear(year, firstMonth + months, date);
  const first = midnight(0, day ?? 1) + microsecondsOf(time ?? "");
  if (new Date(Math.floor(first / 1000)).getUTCMonth() !== firstMonth) return null;
  if (time) return { first, last: first, offset: offset && microsecondsOf(offset) };
  const next = day ? midnight(0, Number(day) + 1) : midnight(quarter ? 3 : month ? 1 : 12, 1);
  return { first, last: next - 1 };
}

function parseRound(text) {
  const round = Number(text.replaceAll(",", ""));
  return Number.isInteger(round) ? { first: round, last: round } : null;
}

const parseEnd = data.isTimed ? parseTime : parseRound;
const [firsts, lasts] = [slots.first.map(parseEnd), slots.last.map(parseEnd)];
const WHOLE = { start: 0, stop: firsts.length };
const isWhole = ({ start, stop }) => start === WHOLE.start && stop === WHOLE.stop;
const overlap = (one, other) => one.start < other.stop && other.start < one.stop;

// An end with no offset is compared by the clocks alone.
const isAfter = (one, other) => one.first - other.last > (one.offset - other.offset || 0);

// The slots that two typed ends touch, or else why there are none. A blank end is the end of the report.
function parsePeriod(...texts) {
  const open = { first: -Infinity, last: Infinity };
  const [from, to] = texts.map((text) => (text?.trim() ? parseEnd(text.trim()) : open));
  if (!from || !to) return { refusal: { unreadable: texts[from ? 1 : 0] } };
  if (isAfter(from, to)) return { refusal: { isBackwards: true } };
  const start = lasts.findIndex((last) => !isAfter(from, last));
  const stop = firsts.findLastIndex((first) => !isAfter(first, to)) + 1;
  if (start < 0 || start >= stop) return { refusal: { covered: WHOLE } };
  return { start, stop, isWidened: isAfter(from, firsts[start]) || isAfter(lasts[stop - 1], to) };
}

// A period's ends, for an address or a command. Dates are enough where it has all the rounds of its days.
function endsOf({ start, stop }) {
  const ends = [slots.first[start], slots.last[stop - 1]];
  const dayOf = (end) => end.split("T")[0];
  const startsDay = (slot) =>
    slot % WHOLE.stop ? dayOf(slots.last[slot - 1]) !== dayOf(slots.first[slot]) : data.isWholeDays;
  return startsDay(start) && startsDay(stop) ? ends.map(dayOf) : ends;
}

function labelOf(period) {
  const withoutOffset = (end) => end.replace(/T([\d:.]+?)(:00)?[Z+-].*/, " $1");
  const [from, to] = endsOf(period).map(data.isTimed ? withoutOffset : (end) => counted(Number(end)));
  if (from === to) return data.isTimed ? from : `round ${from}`;
  return `${data.isTimed ? "" : "rounds "}${from} to ${to}`;
}

// An address may give a stream, from, to and an expert.
const addressWith = (fields) =>
  `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined))}`;

function addressOf(view) {
  const [from, to] = endsOf(view);
  return addressWith({ stream: data.streams[view.stream], from, to, expert: view.expert });
}

// The view cut by the finest `unit`, such as a month, that gives at most so many parts. The usual number
// draws a month by day and a year by week. A part has the slots of all streams, so it is the same in each.
function partsOf({ start, stop, stream }, most = 62) {
  for (const [unit, starts] of slots.groups) {
    const edges = [start, ...starts.filter((slot) => start < slot && slot < stop), stop];
    const all = edges.slice(1).map((edge, at) => ({ start: edges[at], stop: edge, stream }));
    const parts = stream === null ? all : all.filter((part) => totalOf("issued", part));
    if (parts.length <= most || unit === slots.groups.at(-1)[0]) return { unit, parts };
  }
}
