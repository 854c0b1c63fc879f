// The sections on who carried the weight, and on the workings of the rule.

// Consecutive parts with the same heaviest name, as one view each.
function spellsInTheLead(parts, byPart) {
  const spells = [];
  for (const [at, [leader]] of byPart.entries()) {
    if (!leader) continue;
    if (spells.at(-1)?.name !== leader.name) spells.push({ name: leader.name, ...parts[at] });
    spells.at(-1).stop = parts[at].stop;
  }
  return spells.map((view) => ({ view, size: view.stop - view.start, ...named(weightsOf(view), view.name) }));
}

// There are only so many colours, and they go to the first of these rows. They are dealt in the order of the
// log's names, so where there are enough, a name keeps its colour in every view.
function coloursFor(rows) {
  const all = [...new Set(["weights", "experts"].flatMap((table) => data.tables[table]?.names ?? []))];
  const chosen = [...new Set([...rows.map((row) => row.name), ...all])].slice(0, PALETTE.length);
  return new Map(all.filter((name) => chosen.includes(name)).map((name, place) => [name, PALETTE[place]]));
}

function weightsChart(parts, byPart, drawn, colours) {
  const type = data.areShares && byPart.flat().every((one) => one.weight >= 0) ? "bar" : "scatter";
  const valuesOf = (name) => byPart.map((some) => named(some, name)?.weight ?? (some.length ? 0 : null));
  const series = drawn.map(({ name }) => ({ type, name, colour: colours.get(name), y: valuesOf(name) }));
  // Whoever is heaviest in a part is named in its readings, even if it is not drawn.
  const readingOf = ({ name, weight }) => ({ name, colour: colours.get(name), value: weightText(weight) });
  const read = (index) => byPart[index].slice(0, 8).map(readingOf);
  return { parts, series, read, yaxis: data.areShares && PERCENTS };
}

function expertRows({ view, experts, best }, weights) {
  const quantiles = rivalsOf("expert_quantiles", view);
  const tagOf = (one) => (one === best ? "best" : one.isBrief ? "brief" : "");
  const moreOf = ({ name }) => ({ weight: named(weights, name)?.weight, wis: named(quantiles, name) });
  const rows = experts.map((one) => ({ ...one, ...moreOf(one), tag: tagOf(one) }));
  return sortedBy("weight", -1, rows);
}

function weightsIn(standing) {
  const { view, experts, rounds } = standing;
  const overall = weightsOf(view);
  if (!overall.length && !experts.length) return null;
  const { unit, parts } = partsOf(view, innerWidth < 700 ? 62 : 124);
  const byPart = parts.map(weightsOf);
  const spells = spellsInTheLead(parts, byPart);
  const foremost = [...experts.slice(0, 5), ...overall.slice(0, 4), ...spells.slice(-1)];
  const colours = coloursFor([...foremost, ...sortedBy("size", -1, spells), ...overall]);
  const drawn = overall.filter(({ name }) => colours.has(name));
  const end = byPart.findLastIndex((weights) => weights.length);
  const weighed = totalOf("weighed", view);
  return {
    unit,
    overall,
    spells,
    colours,
    onlyDrawn: drawn.length < overall.length && drawn.length,
    atEnd: data.areShares && overall[0]?.weight && { view: parts[end], ...byPart[end][0] },
    offset: weighed?.offset / weighed?.rounds,
    chart: overall.length && weightsChart(parts, byPart, drawn, colours),
    rows: data.hasExperts ? expertRows(standing, overall) : overall,
    comeAndGo: experts.some((one) => one.rounds < rounds),
  };
}

function regretChart({ view, experts }, colours) {
  const { parts } = partsOf(view, 200);
  const byPart = parts.map((part) => rivalsOf("experts", part));
  const series = experts.slice(0, 5).map(({ name }) => {
    let regret = 0;
    const y = byPart.map((rivals) => (regret += named(rivals, name)?.regret ?? 0));
    return { name, colour: colours.get(name), y };
  });
  return { parts, series, text: sumText };
}

// Its colours are spread evenly from `zmin` to `zmax`.
function heatMap(parts, y, z, zmin, zmax, colours) {
  const colorscale = colours.map((colour, place) => [place / (colours.length - 1), colour]);
  const series = [{ type: "heatmap", y, z, zmin, zmax, colorscale, showscale: false, ygap: 1 }];
  return { parts, series, yaxis: { type: "category", nticks: 10, showgrid: false } };
}

function regretMap(parts) {
  const lengths = [1, 2, 4, 8, 16, 32].filter((length) => length <= parts.length);
  const bestFrom = (first, last) => last && standingOf({ ...first, stop: last.stop }).best;
  const cells = lengths.map((length) => parts.map((part, at) => bestFrom(part, parts[at + length - 1])));
  // Regret over the root of the rounds is the paper's scale. A second root keeps small ones visible.
  const depthOf = ({ regret, rounds }) => Math.sign(regret) * Math.sqrt(Math.abs(regret) / Math.sqrt(rounds));
  const depths = cells.map((row) => row.map((best) => (best ? depthOf(best) : null)));
  const limit = Math.max(...depths.flat().map(Math.abs)) || 1;
  const readingOf = (best, steps) => ({ name: `Regret of ${steps} from here`, value: sumText(best?.regret) });
  return {
    ...heatMap(parts, lengths.map(String), depths, -limit, limit, [OURS, styled("--wash"), WORSE]),
    legend: [
      { colour: OURS, name: "Ahead of the stretch's best expert" },
      { colour: WORSE, name: "Behind it" },
    ],
    read: (index) => cells.map((row, place) => readingOf(row[index], lengths[place])),
  };
}

// Length 0 is that of a learner whose interval has no end.
function memoryChart(view, parts) {
  const lengths = sumsOf("lengths", view).map((one) => one.name);
  if (lengths.length < 2) return null;
  lengths.sort((one, other) => (one || Infinity) - (other || Infinity));
  const names = lengths.map((length) => (length ? compact(length) : "All"));
  const byPart = parts.map((part) => sumsOf("lengths", part));
  const wholeOf = (sums) => sums.reduce((whole, one) => whole + one.weight, 0);
  const shares = lengths.map((one) => byPart.map((sums) => (named(sums, one)?.weight ?? 0) / wholeOf(sums)));
  const colours = styled("--shares").split(" ");
  const readingOf = (share, name) => (share > 0.005 ? { name: `${name} rounds`, value: percent(share) } : []);
  return {
    ...heatMap(parts, names, shares, 0, 1, colours),
    legend: colours.map((colour, place) => ({ colour, name: `${50 * place}% of the weight` })),
    read: (index) => shares.flatMap((row, place) => readingOf(row[index], names[place])).reverse(),
  };
}

function workingsIn(standing, colours) {
  const { unit, parts } = partsOf(standing.view);
  const memory = memoryChart(standing.view, parts);
  if (!standing.experts.length) return memory && { unit, memory };
  return { unit, memory, regret: regretChart(standing, colours), map: parts.length > 1 && regretMap(parts) };
}
