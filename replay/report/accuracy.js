// The sections on where and when the decisions did well. Each makes its contents from a view and its standing.

const roundsColumn = { title: "Rounds", value: (row) => row.rounds, text: counted };
const periodColumn = { title: "Period", value: (row) => row.view.start, cell: (row) => linkTo(row.view) };
const scoreColumn = (title, value) => ({ title, value, text: measure.text });

// The columns of a table whose rows are standings.
function standingColumns() {
  if (!hasExperts()) return [roundsColumn, scoreColumn(capitalised(measure.name), (row) => row.score)];
  return [
    roundsColumn,
    scoreColumn(`Our ${measure.name}`, (row) => row.score),
    scoreColumn("Plain average's", (row) => row.averageScore),
    { title: "Skill", value: skillOf, text: percent },
    { title: "Best expert", value: (row) => row.best?.name },
    { title: "Regret", value: (row) => row.best?.regret, text: sumText },
  ];
}

const isAhead = ({ loss, average_loss }) => isLower(loss, average_loss);
const isBehind = ({ loss, average_loss }) => isLower(average_loss, loss);

function streamsSection(view) {
  if (!data.streams.length) return null;
  const rows = data.streams.flatMap((name, stream) => {
    const standing = standingOf({ ...view, stream });
    return standing ? [{ ...standing, name, view: { start: view.start, stop: view.stop, stream } }] : [];
  });
  if (!rows.length) return null;
  // Streams differ in scale, so they are compared by skill where there is one.
  const badness = (row) => (hasExperts() ? -skillOf(row) || 0 : row.score);
  rows.sort((left, right) => badness(right) - badness(left));
  const link = (row) => linkTo(row.view, streamName(row.view.stream), row.view.stream === view.stream);
  const columns = [{ title: "Stream", value: (row) => row.name, cell: link }, ...standingColumns()];
  const ahead = rows.filter(isAhead).length;
  return [
    paragraph(
      hasExperts() &&
        `Combining beat the plain average in ${counted(ahead)} of ${plural(rows.length, "stream")}. `,
      "The worst come first. Choose one to see it alone.",
    ),
    table("Streams", columns, rows, 6),
    data.pooled &&
      note(
        `These are the streams with the greatest regret. The other ${counted(data.pooled)} count under "All streams". For a page on one of them, run saol report with --stream.`,
      ),
  ];
}

function seriesSection(view) {
  if (!panelOf(view)) return null;
  const { ranked, series } = data.panel;
  const column = (title, field, text) => ({ title, value: (row) => row[field] ?? undefined, text });
  const columns = [
    { title: "Series", value: (row) => row.series || "(no name)" },
    column("Rank", "rank", counted),
    roundsColumn,
    column("Skill", "skill", percent),
    data.isByQuantiles ? column("WIS", "wis", meanText) : column("RMSE", "rmse", meanText),
    !data.isByQuantiles && column("Best expert", "best_expert"),
  ];
  return [
    paragraph("They are ranked by skill, which is free of their scale. The worst come first."),
    table("Series", columns, ranked),
    note(
      ranked.length < series && `These are the worst and the best ${counted(ranked.length)} of ${counted(series)}. `,
      "For a page on one of them, run saol report with --series.",
    ),
  ];
}

function gainsChart(unit, rows) {
  const parts = rows.map((row) => row.view);
  const read = (index) => {
    const { score, averageScore, best, rounds } = rows[index];
    return [
      [COLOURS.ours, words.label, measure.text(score)],
      hasExperts() && [COLOURS.average, "Plain average", measure.text(averageScore)],
      hasExperts() && best && [COLOURS.best, `Best: ${best.name}`, measure.text(best.score)],
      [null, "Rounds", counted(rounds)],
    ];
  };
  const name = capitalised(measure.name);
  const values = rows.map((row) => (hasExperts() ? row.averageScore - row.score : row.score));
  const colours = values.map((value) => (hasExperts() && value < 0 ? COLOURS.worse : COLOURS.ours));
  return chart({
    id: "gains",
    title: `${name}${hasExperts() ? " saved against the plain average" : ""}, by ${unit}`,
    yTitle: hasExperts() ? `${name} saved` : name,
    parts,
    traces: [barTrace(parts, values, colours)],
    yaxis: measure.isShare && { tickformat: ".0%" },
    legend: [
      hasExperts() && [COLOURS.ours, "Ahead of the plain average"],
      hasExperts() && [COLOURS.worse, "Behind it"],
    ],
    read,
  });
}

function stretchesTable(view, standing, worstPart) {
  // Measured from the mean itself, the worst stretch would be a very long one that is barely above it.
  const usualLoss = (standing.loss / standing.rounds + worstPart.loss / worstPart.rounds) / 2;
  const rows = worstStretches(view, 5, usualLoss).map((stretch) => {
    const within = standingOf(stretch);
    const expert = within.experts.find((one) => one.index === stretch.index);
    return { ...within, ...expert, allRounds: within.rounds, view: { ...stretch, expert: expert?.name } };
  });
  if (!rows.length)
    return paragraph(
      hasExperts() ? "No expert did better on any stretch." : "No stretch was worse than the rest.",
    );
  const shared = { ...roundsColumn, cell: (row) => shareOfRounds(row.rounds, row.allRounds) };
  const figures = hasExperts()
    ? [
        { title: "Who did better", value: (row) => row.name },
        scoreColumn(`Its ${measure.name}`, (row) => row.score),
        scoreColumn("Ours", (row) => row.ourScore),
        { title: "Regret", value: (row) => row.regret, text: sumText },
      ]
    : [scoreColumn(capitalised(measure.name), (row) => row.score)];
  const meaning = hasExperts()
    ? "Where following one expert would have saved the most, had we known which."
    : `Where the ${measure.name} stayed well above this period's ${measure.text(standing.score)}.`;
  return [
    note(meaning, data.isSummed && ` Their ends are found to the nearest ${data.slotName}.`),
    table("Worst stretches", [periodColumn, shared, ...figures], rows),
  ];
}

function whenSection(view, standing) {
  const { unit, parts } = partsOf(view);
  const rows = parts.map((part) => ({ ...standingOf(part), view: part, heaviest: weightsOf(part)[0] }));
  const worst = rows.reduce((one, other) =>
    other.score - (other.averageScore || 0) > one.score - (one.averageScore || 0) ? other : one,
  );
  const behind = rows.filter(isBehind).length;
  const count = plural(rows.length, "period");
  const lead = !hasExperts()
    ? [`The highest ${measure.name} was ${measure.text(worst.score)}, in `, linkTo(worst.view), "."]
    : behind
      ? [
          `By ${unit}, combining did worse than the plain average in ${counted(behind)} of the ${count}. It fell furthest behind in `,
          linkTo(worst.view),
          `, with ${measure.text(worst.score)} against ${measure.text(worst.averageScore)}.`,
        ]
      : [`By ${unit}, combining did no worse than the plain average in any of the ${count}.`];
  const weight = hasExperts() && { title: "Most weight", value: (row) => row.heaviest?.name };
  return [
    rows.length > 1 && paragraph(lead),
    gainsChart(unit, rows),
    foldedTable(`The figures by ${unit}`, "Periods", [periodColumn, ...standingColumns(), weight], rows),
    heading("The worst stretches"),
    stretchesTable(view, standing, worst),
  ];
}
