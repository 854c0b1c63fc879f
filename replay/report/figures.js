"use strict";
// The numbers behind the charts. Rounds come summed in steps, and a view is the steps from `start` up to `stop`.

const data = JSON.parse(document.getElementById("data").textContent);

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

const numbersOf = (base64) => base64 && new Float64Array(bytesOf(base64).buffer);
const [scored, losses, outcomes, decisions, earliest, latest, allRegrets] = [
  data.scored,
  data.losses,
  data.outcomes,
  data.decisions,
  data.earliest,
  data.latest,
  data.regrets,
].map(numbersOf);
const steps = scored.length;
const regrets = data.rivals.map((_, rival) => allRegrets.subarray(rival * steps, (rival + 1) * steps));

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const stepOf = (round) => clamp(Math.floor((round - data.first) / data.step), 0, steps - 1);
const firstOf = (step) => data.first + step * data.step;
const lastBefore = (step) => Math.min(firstOf(step) - 1, data.last);
const middleOf = ([start, stop]) => (firstOf(start) + lastBefore(stop)) / 2;

// NaN stands for "no shared round", so it adds as nothing. Sums are never subtracted, which a spike would spoil.
const add = (left, right) => (Number.isNaN(left) ? right : Number.isNaN(right) ? left : left + right);
const sum = (values, start, stop) => values.subarray(start, stop).reduce(add, NaN);

function rivalsByRegret(view) {
  return regrets
    .map((row, rival) => ({ rival, regret: sum(row, view.start, view.stop) }))
    .filter(({ regret }) => !Number.isNaN(regret))
    .sort((left, right) => right.regret - left.regret);
}

// Cut a view into at most `most` runs of steps, all of one size but the last.
function runsOf(view, most) {
  const size = Math.ceil((view.stop - view.start) / most);
  const runs = [];
  for (let start = view.start; start < view.stop; start += size) {
    runs.push([start, Math.min(start + size, view.stop)]);
  }
  return runs;
}

// For each length of 1, 2, 4, ... steps and each run, the worst interval of that length that starts in the run.
function worstByLength(view, runs) {
  const sums = regrets.map((row) => row.slice(view.start, view.stop));
  const rows = [];
  for (let length = 1; length <= view.stop - view.start; length *= 2) {
    rows.push(
      runs.map(([start, stop]) => {
        let worst = null;
        sums.forEach((row, rival) => {
          for (let step = start; step < stop && step + length <= view.stop; step++) {
            const regret = row[step - view.start];
            if (regret > (worst?.regret ?? -Infinity)) {
              worst = { regret, rival, first: firstOf(step), last: lastBefore(step + length) };
            }
          }
        });
        return worst;
      }),
    );
    for (const row of sums) {
      for (let index = 0; index + length < row.length; index++)
        row[index] = add(row[index], row[index + length]);
    }
  }
  return rows;
}

const counted = (number) => number.toLocaleString("en-US");
const brief = (number) =>
  Math.abs(number) < 1e5
    ? shown(number)
    : number.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

function shown(number) {
  const size = Math.abs(number);
  if (Number.isNaN(number)) return "-";
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return number.toExponential(5);
  return number.toLocaleString(
    "en-US",
    size >= 1e6 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 6 },
  );
}

// The times that a view covers, as the clocks read, to the day where it is long.
function clockOf(view) {
  const times = [earliest, latest]
    .flatMap((row) => [...row.subarray(view.start, view.stop)])
    .filter(Number.isFinite);
  const from = times.reduce((left, right) => Math.min(left, right), Infinity);
  const to = times.reduce((left, right) => Math.max(left, right), -Infinity);
  const hours = (to - from) / 3_600_000;
  const text = (time) =>
    Number.isFinite(time)
      ? new Date(time)
          .toISOString()
          .slice(0, hours > 500 ? 10 : hours > 1 ? 16 : 19)
          .replace("T", " ")
      : "";
  return { from: text(from), to: text(to), text };
}
