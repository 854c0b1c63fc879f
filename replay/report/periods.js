// Periods as people write and read them. Times are microseconds. They are shown on the clocks of the log's
// zone, whose offsets come with the data, so the reader's own zone plays no part.

const [SECOND, MINUTE, HOUR, DAY] = [1e6, 60e6, 3600e6, 86400e6];

const clockAtFirst = (slot) => slots.first[slot] + slots.firstOffset[slot];
const clockAtLast = (slot) => slots.last[slot] + slots.lastOffset[slot];
const dateOf = (clock) => new Date(Math.floor(clock / 1000));
const dayOf = (clock) => Math.floor(clock / DAY);
const isoDay = (clock) => dateOf(clock).toISOString().slice(0, 10);

function isoTime(clock) {
  const microseconds = String(clock - Math.floor(clock / SECOND) * SECOND).padStart(6, "0");
  return `${dateOf(clock).toISOString().slice(11, 19)}.${microseconds}`.replace(/(:00)?\.0+$/, "");
}

const isoOffset = (offset) => (offset ? (offset < 0 ? "-" : "+") + isoTime(Math.abs(offset)) : "Z");

// Each end as `exact` text for an address or a command, and as a `label` for the reader. Dates are enough,
// unless the first or the last day also has rounds outside the period.
function endsOf({ start, stop }) {
  const last = stop - 1;
  if (!data.isTimed)
    return [slots.first[start], slots.last[last]].map((round) => ({
      exact: `${round}`,
      label: counted(round),
    }));
  const startsDay = start ? dayOf(clockAtLast(start - 1)) < dayOf(clockAtFirst(start)) : data.isWholeDays;
  const endsDay =
    stop < slots.first.length ? dayOf(clockAtFirst(stop)) > dayOf(clockAtLast(last)) : data.isWholeDays;
  const end = (clock, offset) => {
    const [day, time] = [isoDay(clock), isoTime(clock)];
    if (startsDay && endsDay) return { exact: day, label: day };
    return { exact: `${day}T${time}${isoOffset(offset)}`, label: `${day} ${time}` };
  };
  return [end(clockAtFirst(start), slots.firstOffset[start]), end(clockAtLast(last), slots.lastOffset[last])];
}

// The words for a period's two ends, or for just one if they are the same.
function labelsOf(period) {
  const [from, to] = endsOf(period).map((end) => end.label);
  if (from === to) return [data.isTimed ? from : `round ${from}`];
  return [data.isTimed ? from : `rounds ${from}`, to];
}

const labelOf = (period) => labelsOf(period).join(" to ");

const TYPED_TIME =
  /^(?<year>\d{4})(?:[- ]?Q(?<quarter>[1-4])|[-/.](?<month>\d\d?)(?:[-/.](?<day>\d\d?)(?:[T ]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? *(?<offset>Z|[+-]\d\d:\d\d(?::\d\d)?)?)?)?)?$/i;

// The first and last moment of what was typed. They are on the log's clocks, unless it gave an offset.
function parseTime(text) {
  const { year, quarter, month, day, hour, minute, second, offset } = TYPED_TIME.exec(text)?.groups ?? {};
  const firstMonth = quarter ? 3 * quarter - 3 : (month ?? 1) - 1;
  const midnight = (months, days) => 1000 * new Date(0).setUTCFullYear(year, firstMonth + months, days);
  const first = midnight(0, day ?? 1);
  if (dateOf(first).getUTCMonth() !== firstMonth)
    throw new RangeError(
      `"${text}" is not a date. Write the year first, as in 2024-03-01, 2024-03, 2024Q1 or 2024-03-01 14:00.`,
    );
  if (!hour) return { first, last: (day ? first + DAY : midnight(quarter ? 3 : month ? 1 : 12, 1)) - 1 };
  const span = ([hours = 0, minutes = 0, seconds = 0]) =>
    hours * HOUR + minutes * MINUTE + Math.round(seconds * SECOND);
  const shift = (offset?.[0] === "-" ? -1 : 1) * span(offset?.match(/\d\d/g) ?? []);
  const moment = first + span([hour, minute, second]) - shift;
  return { first: moment, last: moment, isUniversal: Boolean(offset) };
}

function parseRound(text) {
  if (!/^\d[\d,]*$/.test(text))
    throw new RangeError(`"${text}" is not a round number. This page counts in rounds, as in 1200.`);
  const round = Number(text.replaceAll(",", ""));
  return { first: round, last: round };
}

// The slots that two typed ends touch. A blank end is the end of the report.
function parsePeriod(...texts) {
  const open = { first: -Infinity, last: Infinity };
  const [from, to] = texts.map((text) =>
    text?.trim() ? (data.isTimed ? parseTime : parseRound)(text.trim()) : open,
  );
  const firstOf = (end, slot) => (end.isUniversal ? slots.first[slot] : clockAtFirst(slot));
  const lastOf = (end, slot) => (end.isUniversal ? slots.last[slot] : clockAtLast(slot));
  const start = slots.first.findIndex((_, slot) => lastOf(from, slot) >= from.first);
  const stop = slots.first.findLastIndex((_, slot) => firstOf(to, slot) <= to.last) + 1;
  const isBackwards = from.first > to.last && from.isUniversal === to.isUniversal;
  if (isBackwards) throw new RangeError("That period runs backwards. Give the earlier end first.");
  if (start < 0 || start >= stop)
    throw new RangeError(`No round was scored in that period. The report covers ${labelOf(wholeRange())}.`);
  return { start, stop, isWidened: firstOf(from, start) < from.first || lastOf(to, stop - 1) > to.last };
}

const wholeRange = () => ({ start: 0, stop: slots.first.length });
const isWholeRange = ({ start, stop }) => start === 0 && stop === slots.first.length;

// Ways to group slots for a chart, finest first: a name, and from a slot's clock to the number of its group.
function* groupings() {
  const every =
    (size, shift = 0) =>
    (clock) =>
      Math.floor((clock + shift) / size);
  const months = (count) => (clock) =>
    Math.floor((12 * dateOf(clock).getUTCFullYear() + dateOf(clock).getUTCMonth()) / count);
  if (data.isTimed) {
    const fixed = {
      second: SECOND,
      "10 seconds": 10 * SECOND,
      minute: MINUTE,
      "10 minutes": 10 * MINUTE,
      hour: HOUR,
      "6 hours": 6 * HOUR,
      day: DAY,
    };
    for (const [name, size] of Object.entries(fixed)) yield [name, every(size)];
    yield ["week", every(7 * DAY, 3 * DAY)]; // 1 January 1970 was a Thursday.
    for (const [name, count] of Object.entries({ month: 1, quarter: 3, year: 12 }))
      yield [name, months(count)];
  }
  for (let power = 1; ; power *= 10)
    for (const count of [2 * power, 5 * power, 10 * power])
      yield data.isTimed
        ? [`${counted(count)} years`, months(12 * count)]
        : [`${counted(count)} rounds`, every(count, -1)];
}

// Enough to draw a month by day, and a year by week.
const USUAL_PARTS = 62;

// The view cut into at most that many parts, each itself a view; and their unit, such as "month".
// A part takes in the slots of every stream, so that it is still the same month when another is chosen.
function partsOf(view, most = USUAL_PARTS) {
  const used = new Set(rowsIn(tables.issued, view).map((row) => tables.issued.slot[row]));
  const part = (start) => ({ start, stop: start + 1, stream: view.stream });
  if (used.size <= most) return { unit: data.slotName, parts: [...used].map(part) };
  for (const [unit, groupOf] of groupings()) {
    const parts = [];
    let [current, previous] = [];
    for (let slot = view.start; slot < view.stop && parts.length <= most; slot++) {
      const group = groupOf(clockAtFirst(slot));
      if (group !== previous) [current, previous] = [part(slot), group];
      current.stop = slot + 1;
      if (used.has(slot) && parts.at(-1) !== current) parts.push(current);
    }
    if (parts.length <= most) return { unit, parts };
  }
}
