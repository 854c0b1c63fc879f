// The sections on what was forecast, and on how often the intervals held it.

const shade = (layers) => `${styled("--forecast")}${(56 * layers).toString(16)}`;

// A function that gives one figure of one band in each of the parts.
function bandsIn(parts) {
  const byPart = parts.map(bandsOf);
  return (name, field) => byPart.map((bands) => named(bands, name)?.[field]);
}

// An interval is a fill between two lines that are not drawn.
function fanOf({ name, isInterval }, place, figures) {
  const [lows, y] = [figures(name, "low"), figures(name, "high")];
  if (!isInterval) return { name, colour: PALETTE[place + 1], y };
  const low = { mode: "lines", line: { width: 0 }, y: lows };
  return [low, { ...low, name, colour: shade(place + 1), fill: "tonexty", fillcolor: shade(1), lows, y }];
}

function forecastsIn({ view }) {
  if (!data.isNumeric) return null;
  const { unit, parts } = partsOf(view, innerWidth < 700 ? 200 : 750);
  const [totals, figures] = [parts.map((part) => totalOf("issued", part)), bandsIn(parts)];
  const line = (name, colour, width, yOf) => ({ name, colour, line: { width }, y: totals.map(yOf) });
  const series = [
    ...data.bands.flatMap((band, place) => fanOf(band, place, figures)),
    line(data.label, styled("--forecast"), 2.2, ({ outcome, error, rounds }) => (outcome + error) / rounds),
    line("Outcome", INK, 1, ({ outcome, rounds }) => outcome / rounds),
  ];
  const legend = series.filter((one) => one.name).reverse();
  const valueOf = ({ lows, y }, index) => (lows ? `${meanText(lows[index])} to ` : "") + meanText(y[index]);
  const read = (index) => legend.map((one) => ({ ...one, value: valueOf(one, index) }));
  const chart = { parts, series, legend, read, yaxis: { zeroline: false } };
  return { unit, chart, isMean: totals.some((one) => one.rounds > 1) };
}

// Where in the whole range a band held worst, as the audit found: in the view's stream, or in any.
function worstCoverageOf(band, view) {
  const worst = data.worstCoverage[view.stream ?? "all"]?.[band.name];
  if (!worst) return null;
  const stretch = { ...parsePeriod(worst.from, worst.to), stream: streamNamed(worst.stream) };
  const isExact = totalOf("issued", stretch).rounds === worst.rounds;
  return { ...worst, stretch, isExact, isShown: overlap(stretch, view) };
}

function coverageIn({ view }) {
  const bands = bandsOf(view);
  if (!bands.length) return null;
  const [{ unit, parts }, worst] = [partsOf(view), worstCoverageOf(bands[0], view)];
  const figures = bandsIn(parts);
  const series = data.bands.flatMap(({ name, nominal }, place) => [
    { name, colour: PALETTE[place], y: figures(name, "coverage") },
    { colour: PALETTE[place], mode: "lines", line: { width: 1, dash: "dash" }, y: parts.map(() => nominal) },
  ]);
  const chart = { parts, series, text: percent, yaxis: PERCENTS, shaded: worst?.stretch };
  return { ...bands[0], bands, unit, worst, chart, wis: quantileStandingOf(view) };
}
