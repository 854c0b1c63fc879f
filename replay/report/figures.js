// The audit's figures for a view, worked out and rounded as `saol audit` does. The tests compare the two.

function formatter(options) {
  const usual = { roundingMode: "halfEven", signDisplay: "negative", ...options };
  const plain = new Intl.NumberFormat("en-US", usual);
  const extreme = new Intl.NumberFormat("en-US", { ...usual, notation: "scientific" });
  const isExtreme = (size) => size >= 1e15 || (size > 0 && size < 1e-4 && !options.style);
  return (value) =>
    Number.isFinite(value) ? (isExtreme(Math.abs(value)) ? extreme : plain).format(value) : "-";
}

// A mean has four digits and a sum up to six, but each keeps every digit of its whole part.
const WHOLE_PART = { maximumFractionDigits: 0, roundingPriority: "morePrecision" };
const meanText = formatter({ ...WHOLE_PART, maximumSignificantDigits: 4, minimumSignificantDigits: 4 });
const sumText = formatter({ ...WHOLE_PART, maximumSignificantDigits: 6 });
const counted = formatter({ maximumFractionDigits: 0 });
const compact = formatter({ notation: "compact" });
const percent = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const weightText = data.areShares ? percent : meanText;

// The score is the mean of the log's own loss, in the units of the data.
const scoreOf = (loss, rounds) => (data.isRoot ? Math.sqrt(loss / rounds) : loss / rounds);
const scoreText = data.isRate ? percent : meanText;

// Lower by more than the rounding of a sum.
const isLower = (one, other) => other - one > data.tolerance * Math.max(Math.abs(one), Math.abs(other));

// Words such as "12.0% below", to stand between two figures.
function compared(ours, theirs) {
  if (!isLower(ours, theirs) && !isLower(theirs, ours)) return "the same as";
  const gap = Math.abs(ours - theirs);
  const isRatio = ours >= 0 && theirs > 0 && gap <= 10 * theirs;
  const amount = !isRatio ? scoreText(gap) : gap < theirs / 2000 ? "just" : percent(gap / theirs);
  return `${amount} ${ours > theirs ? "above" : "below"}`;
}

// A forecaster's score, and ours on the rounds that it shared. That of quantiles is their mean WIS.
function rivalOf({ name, rounds, wis, our_wis, loss = wis, our_loss = our_wis }) {
  const meanOf = (sum) => (wis === undefined ? scoreOf(sum, rounds) : sum / rounds);
  return { name, rounds, score: meanOf(loss), ourScore: meanOf(our_loss), regret: our_loss - loss };
}

const rivalsOf = (tableName, view) => sumsOf(tableName, view).map(rivalOf);

// Best first. A rival that shared under half the rounds is brief, and comes after the others.
function ranked(rivals, rounds) {
  const most = rivals.reduce((most, one) => Math.max(most, one.rounds), 0);
  for (const one of rivals) one.isBrief = one.rounds < Math.min(rounds / 2, most);
  const byRegret = (one, other) => other.regret - one.regret || one.score - other.score;
  return rivals.sort((one, other) => one.isBrief - other.isBrief || byRegret(one, other));
}

// Our sums and score in a view, beside the experts'. It is null if no round was scored there.
function standingOf(view) {
  const issued = totalOf("issued", view);
  if (!issued) return null;
  const { rounds, loss, average_loss } = issued;
  const experts = ranked(rivalsOf("experts", view), rounds);
  // The best fixed choice must be fitted anew for each period, so the page has it only for the whole range.
  const fitted = isWhole(view) && data.fitted[view.stream ?? "all"];
  const best = experts[0] ?? (fitted ? rivalOf(fitted) : null);
  const [score, averageScore] = [scoreOf(loss, rounds), scoreOf(average_loss, rounds)];
  const skill = average_loss > 0 ? 1 - loss / average_loss : NaN;
  return { ...issued, view, score, averageScore, skill, experts, best };
}

function quantileStandingOf(view) {
  const { rounds, wis } = totalOf("quantiles", view);
  return { rounds, score: wis / rounds, best: ranked(rivalsOf("expert_quantiles", view), rounds)[0] };
}

// The intervals, or lone quantiles, that were issued in a view: their mean ends, and the share they held.
function bandsOf(view) {
  return sumsOf("bands", view).map(({ name, rounds, covered, low, high }) => {
    const means = { coverage: covered / rounds, low: low / rounds, high: high / rounds };
    return { ...named(data.bands, name), ...means, width: (high - low) / rounds };
  });
}

// The mean weight of each name, heaviest first.
function weightsOf(view) {
  const weighed = totalOf("weighed", view)?.rounds;
  const weights = sumsOf("weights", view).map(({ name, weight }) => ({ name, weight: weight / weighed }));
  return weights.sort((one, other) => Math.abs(other.weight) - Math.abs(one.weight));
}
