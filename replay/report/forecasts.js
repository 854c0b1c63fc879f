// The sections on what was forecast, and on how often the intervals held it.

const shade = (depth) => `rgba(58, 155, 255, ${depth})`;

// For each band, its means in each part.
function bandsIn(parts) {
  const byPart = parts.map(bandsOf);
  return data.bands.map((band, index) => {
    const series = (field) => byPart.map((bands) => bands.find((one) => one.index === index)?.[field]);
    return { ...band, low: series("low"), high: series("high"), coverage: series("coverage") };
  });
}

function forecastSection(view) {
  if (!words.isNumeric) return null;
  const { unit, parts } = partsOf(view, innerWidth < 700 ? 200 : 750);
  const totals = parts.map((part) => totalOf("issued", part));
  const outcomes = totals.map(({ outcome, rounds }) => outcome / rounds);
  const forecasts = totals.map(({ outcome, error, rounds }) => (outcome + error) / rounds);
  const bands = bandsIn(parts).map((band, place) => ({
    ...band,
    colour: band.isInterval ? shade(0.22 * (place + 1)) : PALETTE[place + 1],
  }));
  const fan = bands.flatMap(({ isInterval, low, high, colour }) => {
    if (!isInterval) return [lineTrace(parts, high, colour)];
    const filled = { ...lineTrace(parts, high, colour, 0), fill: "tonexty", fillcolor: shade(0.22) };
    return [lineTrace(parts, low, colour, 0), filled];
  });
  const lines = [lineTrace(parts, forecasts, COLOURS.forecast, 2.2), lineTrace(parts, outcomes, COLOURS.ink, 1)];
  const isMean = totals.some(({ rounds }) => rounds > 1);
  const read = (index) => [
    [COLOURS.ink, "Outcome", meanText(outcomes[index])],
    [COLOURS.forecast, words.label, meanText(forecasts[index])],
    ...bands.map(({ colour, name, isInterval, low, high }) => [
      colour,
      name,
      (isInterval ? `${meanText(low[index])} to ` : "") + meanText(high[index]),
    ]),
  ];
  return [
    chart({
      id: "forecasts",
      yTitle: "In the data's units",
      title: `Outcome and forecast${isMean ? `, as means by ${unit}` : ""}`,
      parts,
      traces: [...fan, ...lines],
      yaxis: { zeroline: false },
      legend: read(0),
      read,
    }),
    isMean &&
      note(
        "Means look closer than single forecasts were. ",
        view.stream === null && data.streams.length
          ? "These are over all streams: choose one to see its own."
          : "Drag over the chart to look closer.",
      ),
  ];
}

// The stretch of the whole range in which a band held worst, as the audit found it: in the view's stream, or
// in any. Its `view` is the slots that it touches.
function worstCoverageOf(band, { stream }) {
  const worst = data.worstCoverage[stream ?? "all"]?.[band.name];
  if (!worst) return undefined;
  const start = slots.last.findIndex((last) => last >= worst.first);
  const stop = slots.first.findLastIndex((first) => first <= worst.last) + 1;
  const place = data.streams.indexOf(worst.stream);
  return { ...worst, view: { start, stop, stream: place < 0 ? null : place } };
}

const overlap = (one, other) => one.start < other.stop && other.start < one.stop;

function worstCoverageText(worst, view) {
  const isExact = totalOf("issued", worst.view).rounds === worst.rounds;
  return paragraph(
    `Its worst stretch ${isWholeRange(view) ? "" : "in the whole range "}was ${isExact ? "" : "within "}`,
    linkTo(worst.view),
    view.stream === null && data.onlyStream === null && `, in stream ${worst.stream}`,
    ", where it held ",
    strong(`${counted(worst.held)} of ${plural(worst.rounds, "outcome")}`),
    overlap(worst.view, view) ? ". That is shaded below." : ". That lies outside this period.",
  );
}

function coverageChart(view, worst) {
  const { unit, parts } = partsOf(view);
  const bands = bandsIn(parts);
  const shapes = bands.map(({ nominal }, place) => {
    const line = { color: PALETTE[place], width: 1, dash: "dash" };
    return { type: "line", xref: "paper", x0: 0, x1: 1, y0: nominal, y1: nominal, line };
  });
  const shaded = placesOf(parts).filter((_, index) => worst && overlap(parts[index], worst.view));
  if (shaded.length) {
    const [x0, x1] = [shaded[0].left, shaded.at(-1).right].map(plotted);
    const fill = { fillcolor: COLOURS.worse, opacity: 0.15, line: { width: 0 } };
    shapes.push({ type: "rect", yref: "paper", x0, x1, y0: 0, y1: 1, ...fill });
  }
  const series = bands.map((band, place) => [PALETTE[place], band.name, band.coverage]);
  return chart({
    id: "coverage-by-period",
    yTitle: "Outcomes held",
    title: `Share of outcomes held, by ${unit}. Dashes mark what each should hold`,
    parts,
    ...drawingOf(parts, series, percent),
    yaxis: { tickformat: ".0%" },
    shapes,
  });
}

function coverageSection(view) {
  const bands = bandsOf(view);
  if (!bands.length) return null;
  const [{ name, isInterval, coverage, nominal }] = bands;
  const [held, worst] = [strong(percent(coverage)), worstCoverageOf(bands[0], view)];
  const { score, best } = quantileStandingOf(view);
  const columns = [
    { title: "Range", value: (row) => row.name },
    { title: "Should hold", value: (row) => row.nominal, text: percent },
    { title: "Held", value: (row) => row.coverage, text: percent },
    { title: "Mean width", value: (row) => (row.isInterval ? row.high - row.low : NaN), text: meanText },
  ];
  return [
    paragraph(
      isInterval
        ? [`The ${name} held `, held, ` of the outcomes, where it should hold ${percent(nominal)}. `]
        : [held, ` of the outcomes fell below the ${name}, where ${percent(nominal)} should. `],
      `The weighted interval score (WIS) was ${meanText(score)}.`,
      best &&
        ` The best expert's quantiles, those of ${best.name}, scored ${meanText(best.score)}, where ours scored ${meanText(best.ourScore)}.`,
    ),
    worst && worstCoverageText(worst, view),
    coverageChart(view, worst),
    table("Intervals", columns, bands),
  ];
}
