// The sections on who carried the weight, and on the workings of the rule.

const usualColours = new Map();

// A name keeps its colour from chart to chart, unless another in the same chart has it.
function coloursFor(names) {
  const colours = new Map();
  const isFree = (colour) => ![...colours.values()].includes(colour);
  for (const name of names)
    if (usualColours.has(name) && isFree(usualColours.get(name))) colours.set(name, usualColours.get(name));
  for (const name of names.filter((name) => !colours.has(name))) {
    colours.set(name, PALETTE.find(isFree));
    if (!usualColours.has(name)) usualColours.set(name, colours.get(name));
  }
  return colours;
}

const weightText = (weight) => (words.areShares ? percent(weight) : meanText(weight));
const weightIn = (weights, name) => weights.find((one) => one.name === name)?.weight;

// Consecutive parts with the same heaviest name, as one view each.
function spellsInTheLead(parts, byPart) {
  const spells = [];
  byPart.forEach(([leader], index) => {
    if (!leader) return;
    if (spells.at(-1)?.name !== leader.name)
      spells.push({ name: leader.name, view: { ...parts[index] }, length: 0 });
    spells.at(-1).view.stop = parts[index].stop;
    spells.at(-1).length++;
  });
  return spells;
}

// There are only so many colours. They go to the five heaviest overall, to whoever leads at the end, to those
// that led for longest, and then to the next heaviest.
function namesToDraw(overall, spells) {
  const leaders = spells.toSorted((left, right) => right.length - left.length);
  const names = [...new Set([...overall.slice(0, 5), spells.at(-1), ...leaders, ...overall].map((one) => one.name))];
  const drawn = names.slice(0, PALETTE.length);
  return overall.map((one) => one.name).filter((name) => drawn.includes(name));
}

function leadersTable(spells) {
  const rows = spells.map((spell) => ({ ...spell, weight: weightIn(weightsOf(spell.view), spell.name) }));
  const columns = [
    periodColumn,
    { title: `Heaviest ${words.holder}`, value: (row) => row.name },
    { title: `Its mean ${words.weight}`, value: (row) => row.weight, text: weightText },
  ];
  return foldedTable("Who led when", "Leaders", columns, rows);
}

function weightsChart({ unit, parts }, byPart, overall) {
  const spells = spellsInTheLead(parts, byPart);
  const names = namesToDraw(overall, spells);
  const colours = coloursFor(names);
  const valuesOf = (name) => byPart.map((weights) => weightIn(weights, name) ?? (weights.length ? 0 : null));
  const series = names.map((name) => [colours.get(name), name, valuesOf(name)]);
  const isStacked = words.areShares && byPart.flat().every((one) => one.weight >= 0);
  const among = `, of ${names.length} leading ${words.holder}s among ${counted(overall.length)}`;
  const readingOf = ({ name, weight }) => [colours.get(name) ?? COLOURS.others, name, weightText(weight)];
  const figure = chart({
    id: "weights-by-period",
    yTitle: capitalised(words.weight),
    title: `Mean ${words.weight}, by ${unit}${names.length < overall.length ? among : ""}`,
    parts,
    yaxis: words.areShares && { tickformat: ".0%" },
    ...drawingOf(parts, series, weightText, isStacked ? (...given) => barTrace(...given, 1) : lineTrace),
    // Whoever is heaviest in a part is named in its readings, even if it is not drawn.
    read: (index) => byPart[index].slice(0, 8).map(readingOf),
  });
  return [figure, isStacked && leadersTable(spells)];
}

function expertsTable(view, { experts, rounds, best }, overall) {
  const byName = (rows) => new Map(rows.map((row) => [row.name, row]));
  const [weights, quantiles] = [byName(overall), byName(quantileRivalsOf("expert_quantiles", view))];
  const weightOf = (row) => weights.get(row.name)?.weight;
  const tag = (words) => element("small.tag", {}, words);
  const tagged = (row) => [row.name, " ", row === best && tag("best"), row.isBrief && tag("brief")];
  const comeAndGo = experts.some((one) => one.rounds < rounds);
  const wisColumn = (title, field) =>
    quantiles.size && { title, value: (row) => quantiles.get(row.name)?.[field], text: meanText };
  const columns = [
    { title: capitalised(words.holder), value: (row) => row.name, cell: tagged },
    { title: `Mean ${words.weight}`, value: weightOf, text: weightText },
    comeAndGo && roundsColumn,
    hasExperts() && scoreColumn(capitalised(measure.name), (row) => row.score),
    comeAndGo && scoreColumn("Ours on those", (row) => row.ourScore),
    hasExperts() && { title: "Regret", value: (row) => row.regret, text: sumText },
    wisColumn("WIS", "score"),
    wisColumn("Our WIS on those", "ourScore"),
  ];
  return table("Weights", columns, hasExperts() ? sortedBy({ value: weightOf }, -1, experts) : overall);
}

// Who had the most weight on average, and who had it at the end, which is often another.
function leadersText(view, [first, second], lastPart, [last]) {
  const { offset, rounds } = totalOf("weighed", view);
  return paragraph(
    `On average, ${words.holder} `,
    strong(first.name),
    ` had the most, with a mean ${words.weight} of ${weightText(first.weight)}`,
    second ? `, and next came ${second.name}, with ${weightText(second.weight)}.` : ".",
    " At the end, in ",
    linkTo(lastPart),
    ", ",
    strong(last.name),
    ` led with ${weightText(last.weight)}.`,
    offset > 0 &&
      ` A learned offset was added to the weighted mean: ${meanText(offset / rounds)} on average, up or down.`,
  );
}

function weightsSection(view, standing) {
  const overall = weightsOf(view);
  if (!overall.length && !standing.experts.length) return null;
  const cut = partsOf(view, innerWidth < 700 ? USUAL_PARTS : 2 * USUAL_PARTS);
  const byPart = cut.parts.map(weightsOf);
  const last = byPart.findLastIndex((weights) => weights.length);
  return [
    words.areShares && overall[0]?.weight && leadersText(view, overall, cut.parts[last], byPart[last]),
    overall.length && weightsChart(cut, byPart, overall),
    expertsTable(view, standing, overall),
    standing.experts.some((one) => one.isBrief) &&
      note(
        "A brief expert was present for under half of these rounds, so it cannot count as the best. An absent expert has no weight.",
      ),
    data.weighedShare < 1 &&
      note(
        `This log is long, so weights are means over one round in ${counted(1 / data.weighedShare)}, spread evenly.`,
      ),
  ];
}

function regretChart(view, { experts }) {
  const { parts } = partsOf(view, 200);
  const rivals = experts.slice(0, 5);
  const colours = coloursFor(rivals.map((one) => one.name));
  const byPart = parts.map((part) => sumsOf("experts", part));
  const series = rivals.map(({ name, index }) => {
    let regret = 0;
    const steps = byPart.map((sums) => sums.find((one) => one.index === index));
    return [colours.get(name), name, steps.map((step) => (regret += step ? step.our_loss - step.loss : 0))];
  });
  return chart({
    id: "regret",
    yTitle: "Regret so far",
    title: `Regret so far against the best ${rivals.length > 1 ? `${rivals.length} experts` : "expert"}. A line falls while we do better`,
    parts,
    ...drawingOf(parts, series, sumText),
  });
}

function regretMap(view) {
  const { unit, parts } = partsOf(view);
  const lengths = [1, 2, 4, 8, 16, 32].filter((length) => length <= parts.length);
  const standingFrom = (first, last) => last && standingOf({ ...first, stop: last.stop });
  const cells = lengths.map((length) => parts.map((part, at) => standingFrom(part, parts[at + length - 1])));
  // Regret over the root of the rounds is the paper's scale. A second root keeps small ones visible.
  const depthOf = ({ best, rounds }) => Math.sign(best.regret) * Math.sqrt(Math.abs(best.regret) / rounds ** 0.5);
  const depths = cells.map((row) => row.map((cell) => (cell?.best ? depthOf(cell) : null)));
  const limit = Math.max(...depths.flat().map(Math.abs)) || 1;
  const colours = [
    [0, COLOURS.ours],
    [0.5, "#f6f6f4"],
    [1, COLOURS.worse],
  ];
  const readingOf = (best, length) =>
    best && [null, `Regret over ${plural(length, "step")} from here`, sumText(best.regret)];
  return chart({
    id: "regret-map",
    yTitle: "Length, in steps",
    title: `Regret on every stretch, by its start and length. Each column is one step (${unit})`,
    parts,
    ...heatMap(parts, lengths.map(String), depths, [-limit, limit], colours),
    legend: [
      [COLOURS.ours, "Ahead of the stretch's best expert"],
      [COLOURS.worse, "Behind it"],
    ],
    read: (index) => cells.map((row, place) => readingOf(row[index]?.best, lengths[place])),
  });
}

function memoryChart(view) {
  const lengths = sumsOf("lengths", view).map((one) => one.name);
  if (lengths.length < 2) return null;
  lengths.sort((left, right) => (left || Infinity) - (right || Infinity));
  const names = lengths.map((length) => (length ? compact(length) : "all"));
  const { unit, parts } = partsOf(view);
  const byPart = parts.map((part) => sumsOf("lengths", part));
  const shareIn = (sums, length) =>
    (weightIn(sums, length) ?? 0) / sums.reduce((whole, one) => whole + one.weight, 0);
  const shares = lengths.map((length) => byPart.map((sums) => shareIn(sums, length)));
  const colours = [
    [0, "#f4f6f9"],
    [0.3, "#8db4ee"],
    [1, "#0f3573"],
  ];
  const readingOf = (share, name) => share > 0.005 && [null, `${capitalised(name)} rounds`, percent(share)];
  const figure = chart({
    id: "memory",
    yTitle: "Memory, in rounds",
    title: `Weight by how many rounds a learner remembers at most, by ${unit}`,
    parts,
    ...heatMap(parts, names, shares, [0, 1], colours),
    legend: colours.map(([share, colour]) => [colour, `${100 * share}% of the weight`]),
    read: (index) => shares.map((row, place) => readingOf(row[index], names[place])).reverse(),
  });
  return [figure, note("Weight moves to short memories when the world changes. It is from a sample of rounds.")];
}

function workingsSection(view, standing) {
  const memory = memoryChart(view);
  return standing.experts.length ? [regretChart(view, standing), regretMap(view), memory] : memory;
}
