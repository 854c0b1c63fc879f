// The sections on where and when the decisions did well.

function streamsIn({ view: { start, stop, stream: shown } }) {
  const rows = data.streams.flatMap((name, stream) => {
    const standing = standingOf({ start, stop, stream });
    return standing ? { ...standing, name, tag: stream === shown ? "shown" : "" } : [];
  });
  // Streams differ in scale, so they are compared by skill where there is one.
  const worstFirst = data.hasExperts ? sortedBy("skill", 1, rows) : sortedBy("score", -1, rows);
  const ahead = rows.filter((row) => isLower(row.loss, row.average_loss)).length;
  return rows.length && { rows: worstFirst, ahead };
}

// Given each slot's rows, the stretch with the greatest excess under one name, by Kadane's algorithm.
function worstStretch(bySlot, excessOf) {
  const runs = new Map();
  let worst = { excess: 0 };
  for (const [slot, rows] of bySlot.entries()) {
    if (!rows) runs.clear();
    for (const sums of rows ?? []) {
      const run = runs.get(sums.name)?.excess > 0 ? runs.get(sums.name) : { excess: 0, start: slot };
      run.excess += excessOf(sums);
      runs.set(sums.name, run);
      if (run.excess > worst.excess) worst = { ...run, stop: slot + 1, expert: sums.name || undefined };
    }
  }
  return worst;
}

// The worst stretch, then the worst of what is left, and so on: against an expert, or else `usualLoss`.
function worstStretches({ start, stop, stream }, usualLoss) {
  const table = data.hasExperts ? "experts" : "issued";
  const excessOf = (one) => (data.hasExperts ? one.our_loss - one.loss : one.loss - one.rounds * usualLoss);
  const [bySlot, found] = [[], []];
  for (let slot = start; slot < stop; slot++)
    bySlot[slot] = sumsOf(table, { start: slot, stop: slot + 1, stream });
  while (found.length < 5) {
    const worst = worstStretch(bySlot, excessOf);
    if (worst.excess <= 1e-12 * (found[0]?.view.excess ?? 0)) break;
    const standing = standingOf({ ...worst, stream });
    const own = named(standing.experts, worst.expert) ?? standing;
    const some = own.rounds < standing.rounds ? `${counted(own.rounds)} of ` : "";
    found.push({ ...standing, ...own, shared: some + counted(standing.rounds) });
    bySlot.fill(null, worst.start, worst.stop);
  }
  return found;
}

function gainsChart(parts, rows) {
  const bars = (name, colour, yOf) => ({ type: "bar", fills: 0.86, name, colour, y: rows.map(yOf) });
  const ahead = bars("Ahead of the plain average", OURS, ({ gain }) => (gain < 0 ? null : gain));
  const behind = bars("Behind it", WORSE, ({ gain }) => (gain < 0 ? gain : null));
  const series = data.hasExperts ? [ahead, behind] : [bars("", OURS, (row) => row.score)];
  function read(index) {
    const { score, averageScore: average, best, rounds } = rows[index];
    const readings = [{ colour: OURS, name: data.label, value: scoreText(score) }];
    if (data.hasExperts) readings.push({ colour: AVERAGE, name: "Plain average", value: scoreText(average) });
    if (best) readings.push({ colour: BEST, name: `Best: ${best.name}`, value: scoreText(best.score) });
    return [...readings, { name: "Rounds", value: counted(rounds) }];
  }
  return { parts, series, read, yaxis: data.isRate && PERCENTS };
}

function periodsIn({ view, loss, rounds }) {
  const { unit, parts } = partsOf(view);
  const rows = parts.map((part) => ({ ...standingOf(part), heaviest: weightsOf(part)[0] }));
  for (const row of rows) row.gain = (row.averageScore || 0) - row.score;
  const [worst] = sortedBy("gain", 1, rows);
  const behind = rows.filter((row) => isLower(row.average_loss, row.loss)).length;
  // Measured from the mean itself, the worst stretch would be a very long one that is barely above it.
  const stretches = worstStretches(view, (loss / rounds + worst.loss / worst.rounds) / 2);
  return { unit, rows, worst, behind, stretches, isSeveral: rows.length > 1, chart: gainsChart(parts, rows) };
}
