// The audit's figures for a view, worked out and rounded as `saol audit` does. The tests compare the two.

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en-US", {
    roundingMode: "halfEven",
    signDisplay: "negative",
    ...options,
  });
  return (value) => (Number.isFinite(value) ? format(value) : "-");
};
const counted = formatter({ maximumFractionDigits: 0 });
const compact = formatter({ notation: "compact" });
const percent = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });

// So many significant digits, but every digit of a whole number, and an exponent only for the extremes.
function withDigits(most, least) {
  const plain = formatter({ maximumSignificantDigits: most, minimumSignificantDigits: least });
  return (value) => {
    const size = Math.abs(value);
    if (size >= 1e15 || (size && size < 1e-4))
      return Number(value.toPrecision(most))
        .toExponential()
        .replace(/e-(\d)$/, "e-0$1");
    return !size || size >= 10 ** most ? counted(value) : plain(value);
  };
}
const [meanText, sumText] = [withDigits(4, 4), withDigits(6, 1)];
const plural = (count, noun) => `${counted(count)} ${noun}${count === 1 ? "" : "s"}`;
const shareOfRounds = (some, all) => (some < all ? `${counted(some)} of ${counted(all)}` : counted(all));

// The figure that leads the page: the log's own loss, in the units of the data.
const measure = {
  ...data.measure,
  of: (loss, rounds) => (data.measure.isRoot ? Math.sqrt(loss / rounds) : loss / rounds),
  text: data.measure.isShare ? percent : meanText,
};

// Lower by more than the rounding of a sum.
const isLower = (one, other) => other - one > data.tolerance * Math.max(Math.abs(one), Math.abs(other));

// Words such as "12.0% below", to stand between two figures.
function compared(ours, theirs) {
  if (!isLower(ours, theirs) && !isLower(theirs, ours)) return "the same as";
  const gap = Math.abs(ours - theirs);
  const isRatio = ours >= 0 && theirs > 0 && gap <= 10 * theirs;
  const amount = !isRatio ? measure.text(gap) : gap < theirs / 2000 ? "just" : percent(gap / theirs);
  return `${amount} ${ours > theirs ? "above" : "below"}`;
}

// The score of each forecaster in a table, and ours on the rounds that it shared.
const rivalOf = (sums, scoreOf = measure.of) => ({
  ...sums,
  regret: sums.our_loss - sums.loss,
  score: scoreOf(sums.loss, sums.rounds),
  ourScore: scoreOf(sums.our_loss, sums.rounds),
});
const rivalsOf = (tableName, view) => sumsOf(tableName, view).map((sums) => rivalOf(sums));
const quantileRivalsOf = (tableName, view) =>
  sumsOf(tableName, view).map((sums) =>
    rivalOf({ ...sums, loss: sums.wis, our_loss: sums.our_wis }, (wis, rounds) => wis / rounds),
  );

// Best first. A rival that shared under half the rounds is brief, and comes after the others.
function ranked(rivals, rounds) {
  const enough = Math.min(
    rounds / 2,
    rivals.reduce((most, one) => Math.max(most, one.rounds), 0),
  );
  for (const one of rivals) one.isBrief = one.rounds < enough;
  return rivals.sort(
    (left, right) => left.isBrief - right.isBrief || right.regret - left.regret || left.loss - right.loss,
  );
}

// Our sums and score in a view, beside the experts'. It is null if no round was scored there.
function standingOf(view) {
  const issued = totalOf("issued", view);
  if (!issued) return null;
  const experts = ranked(rivalsOf("experts", view), issued.rounds);
  return {
    ...issued,
    score: measure.of(issued.loss, issued.rounds),
    averageScore: measure.of(issued.average_loss, issued.rounds),
    experts,
    best: experts[0] ?? fittedRival(view),
  };
}

// The same by the weighted interval score.
function quantileStandingOf(view) {
  const { rounds, wis } = totalOf("quantiles", view) ?? {};
  return { rounds, score: wis / rounds, best: ranked(quantileRivalsOf("expert_quantiles", view), rounds)[0] };
}

const skillOf = ({ loss, average_loss }) => (average_loss > 0 ? 1 - loss / average_loss : NaN);

// The best fixed choice must be fitted anew for each period, so the page has it only for the whole range.
function fittedRival(view) {
  const sums = isWholeRange(view) && data.fitted[view.stream ?? "all"];
  return sums ? rivalOf(sums) : undefined;
}

// The intervals, or lone quantiles, that were issued in a view: their mean ends, and the share that they held.
const bandsOf = (view) =>
  sumsOf("bands", view).map(({ index, rounds, covered, low, high }) => ({
    ...data.bands[index],
    index,
    coverage: covered / rounds,
    low: low / rounds,
    high: high / rounds,
  }));

// The mean weight of each name, heaviest first.
function weightsOf(view) {
  const weighed = totalOf("weighed", view)?.rounds;
  const weights = sumsOf("weights", view).map(({ name, weight }) => ({ name, weight: weight / weighed }));
  return weights.sort((left, right) => Math.abs(right.weight) - Math.abs(left.weight));
}

// A series for each expert: the slots that it shared (`at`), and by how much our loss exceeded its own there.
// With no experts there is one series, of how much our loss exceeded `usualLoss` a round.
function excessesOf(view, usualLoss) {
  const table = tables.experts ?? tables.issued;
  const series = new Map();
  for (const row of rowsIn(table, view)) {
    const index = table.name[row];
    const excess = table.our_loss
      ? table.our_loss[row] - table.loss[row]
      : table.loss[row] - table.rounds[row] * usualLoss;
    if (!series.has(index)) series.set(index, { index, at: [], excesses: [] });
    const { at, excesses } = series.get(index);
    if (at.at(-1) === table.slot[row]) excesses[at.length - 1] += excess;
    else {
      at.push(table.slot[row]);
      excesses.push(excess);
    }
  }
  return [...series.values()];
}

// The stretch with the greatest excess in any series (Kadane's algorithm).
function worstStretch(series, period) {
  let worst = { excess: 0 };
  for (const { index, at, excesses } of series) {
    let [excess, start] = [0, 0];
    at.forEach((slot, place) => {
      if (slot < period.start || slot >= period.stop) return;
      if (excess <= 0) [excess, start] = [0, slot];
      excess += excesses[place];
      if (excess > worst.excess) worst = { excess, index, start, stop: slot + 1 };
    });
  }
  return { ...worst, within: period };
}

// The worst stretch, then the worst of what is left, and so on.
function worstStretches(view, most, usualLoss) {
  const series = excessesOf(view, usualLoss);
  const [found, candidates] = [[], [worstStretch(series, view)]];
  while (found.length < most) {
    const worst = candidates.sort((left, right) => left.excess - right.excess).pop();
    if (!(worst.excess > 1e-12 * (found[0]?.excess ?? 0))) break;
    found.push({ ...worst, stream: view.stream });
    candidates.push(worstStretch(series, { start: worst.within.start, stop: worst.start }));
    candidates.push(worstStretch(series, { start: worst.stop, stop: worst.within.stop }));
  }
  return found;
}
