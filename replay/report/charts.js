// Each chart turns a view into traces, a layout and a note; or into nothing, where it does not apply.

const PALETTE = [
  "#1f77b4",
  "#f28e2b",
  "#3a9d5d",
  "#d1495b",
  "#8e6bbf",
  "#17a5b5",
  "#b8a02a",
  "#d97fb8",
  "#8c613c",
  "#a3c46c",
  "#27406b",
  "#7f2d4f",
  "#2f5d3a",
  "#9a4a00",
  "#5b6675",
];
const INK = "#1c2430";
const RIVALS_DRAWN = 5;

// Plotly reads some tags in text, so users' names reach it escaped.
const escaped = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const legendName = (name) => escaped(name.length > 22 ? `${name.slice(0, 11)}…${name.slice(-10)}` : name);

// A name keeps its colour from chart to chart.
const coloured = data.weights.map(([name]) => name);
const colourOf = (name, rank = 0) => PALETTE[coloured.includes(name) ? coloured.indexOf(name) : 10 + rank];

function line(name, x, y, color, more = {}) {
  const mode = x.length < 3 ? "lines+markers" : "lines";
  return { name: legendName(name), x, y, mode, line: { color, width: 1.4 }, ...more };
}

function heatMap(x, names, z, more) {
  const every = Math.ceil(names.length / 9);
  const ticks = names.map((_, row) => row).filter((row) => (names.length - 1 - row) % every === 0);
  const colorbar = {
    thickness: 12,
    outlinewidth: 0,
    title: { text: more.scale, side: "right" },
    ...more.colorbar,
  };
  return {
    traces: [{ type: "heatmap", x, z, hoverongaps: false, ...more, colorbar }],
    layout: {
      hovermode: "closest",
      yaxis: {
        title: { text: "length in rounds" },
        tickvals: ticks,
        ticktext: ticks.map((row) => names[row]),
        showgrid: false,
        zeroline: false,
      },
    },
  };
}

function outcomesChart(view) {
  const runs = runsOf(view, outcomes && view.stop - view.start <= 1000 ? 1000 : 370);
  const x = runs.map(middleOf);
  const means = (values) => runs.map((run) => sum(values, ...run) / sum(scored, ...run));
  const size = (runs[0][1] - runs[0][0]) * data.step;
  const note = size > 1 ? `Each point is the mean of ${counted(size)} rounds.` : "Each point is one round.";
  if (!outcomes) return { title: "Loss per round", note, traces: [line("loss", x, means(losses), INK)] };
  const traces = [line("outcome", x, means(outcomes), INK), line("forecast", x, means(decisions), "#e8590c")];
  return { title: "Forecast against outcome", note, traces };
}

function regretChart(view) {
  const runs = runsOf(view, 1500);
  const x = [firstOf(view.start) - 0.5, ...runs.map(([, stop]) => lastBefore(stop))];
  const rivals = rivalsByRegret(view);
  const traces = rivals.slice(0, RIVALS_DRAWN).map(({ rival }, rank) => {
    let total = 0;
    const y = [0, ...runs.map((run) => (total = add(total, sum(regrets[rival], ...run))))];
    return line(data.rivals[rival], x, y, colourOf(data.rivals[rival], rank));
  });
  const whose =
    rivals.length > RIVALS_DRAWN
      ? `each of the best ${RIVALS_DRAWN} of ${counted(rivals.length)}`
      : rivals.length > 1
        ? "each rival"
        : "the rival";
  const note = `Our loss minus ${data.isEstimate ? "the estimated loss" : "that"} of ${whose}. A line rises while we do worse.`;
  return { note, traces, layout: { yaxis: { zerolinecolor: "#8993a1" } } };
}

// The samples in view and one on either side, averaged in groups where they are too dense to read.
function samplesIn(view, most) {
  const before = data.sampled.findLastIndex((round) => round < firstOf(view.start));
  const after = data.sampled.findIndex((round) => round > lastBefore(view.stop));
  const [start, stop] = [Math.max(before, 0), after < 0 ? data.sampled.length : after + 1];
  const runs = runsOf({ start, stop }, most);
  const means = (values) => runs.map(([from, to]) => sum(values, from, to) / (to - from));
  const [size, spacing] = [runs[0][1] - runs[0][0], (data.last - data.first + 1) / data.sampled.length];
  const sampled =
    spacing > 1
      ? `Sampled at one round in about ${counted(Number(spacing.toPrecision(3)))}`
      : "Taken at every round";
  const note = `${sampled}${size > 1 ? `, and averaged over ${size} at a time` : ""}.`;
  return { x: means(Float64Array.from(data.sampled)), means: (packed) => means(numbersOf(packed)), note };
}

function weightsChart(view) {
  if (!data.sampled.length) return null;
  const { x, means, note } = samplesIn(view, 150);
  const series = data.weights.map(([name, packed]) => [name, packed, colourOf(name)]);
  const [otherCount, others] = data.others;
  if (otherCount && data.areShares) series.push([`${counted(otherCount)} others`, others, "#c9cfd8"]);
  const traces = series.map(([name, packed, color]) => {
    const stacked = { stackgroup: "shares", fillcolor: color, line: { color, width: 0 } };
    return line(name, x, means(packed), color, data.areShares ? stacked : {});
  });
  const left = otherCount && !data.areShares ? ` The ${counted(otherCount)} smallest are left out.` : "";
  return {
    note: note + left,
    traces,
    layout: { yaxis: data.areShares ? { range: [0, 1], tickformat: ".0%" } : {} },
  };
}

function heatChart(view) {
  if (data.isEstimate) return null;
  const runs = runsOf(view, 200);
  const cells = worstByLength(view, runs);
  const z = cells.map((row) =>
    row.map((cell) => cell && cell.regret / Math.sqrt(cell.last - cell.first + 1)),
  );
  const text = cells.map((row) =>
    row.map(
      (cell) =>
        cell &&
        `rounds ${counted(cell.first)} to ${counted(cell.last)}<br>regret ${shown(cell.regret)} against ${escaped(data.rivals[cell.rival])}`,
    ),
  );
  // Each sign has its own scale, short of its few largest, so that neither spikes nor wins wash out the losses.
  const limitOf = (sign) => {
    const sizes = z
      .flat()
      .map((value) => sign * value)
      .filter((size) => size > 0)
      .sort((left, right) => left - right);
    return sizes[Math.floor(0.97 * sizes.length)];
  };
  const [won, lost] = [limitOf(-1) ?? limitOf(1) ?? 1, limitOf(1) ?? limitOf(-1) ?? 1];
  const colours = z.map((row) => row.map((value) => value && value / (value > 0 ? lost : won)));
  const edges = [...runs.map(([start]) => firstOf(start) - 0.5), lastBefore(view.stop) + 0.5];
  const chart = heatMap(
    edges,
    cells.map((_, row) => brief(data.step * 2 ** row)),
    colours,
    {
      text,
      customdata: cells,
      hoverinfo: "text",
      zmin: -1,
      zmax: 1,
      scale: "regret / √length",
      colorscale: [
        [0, "#1f63a8"],
        [0.5, "#f4f4f2"],
        [1, "#b3261e"],
      ],
      colorbar: {
        tickvals: [-1, 0, 1],
        ticktext: [-won, 0, lost].map((value) => brief(Number(value.toPrecision(2)))),
      },
    },
  );
  const among = data.step > 1 ? `, in steps of ${counted(data.step)} rounds` : "";
  return {
    ...chart,
    note: `Each cell is the worst interval of its length that starts there${among}. Red is where we lost. Click a cell to see it.`,
  };
}

function lengthsChart(view) {
  if (!data.lengths.some(([length]) => length)) return null;
  const { x, means, note } = samplesIn(view, 200);
  const names = data.lengths.map(([length]) => (length ? brief(length) : "for ever"));
  const z = data.lengths.map(([, packed]) => means(packed));
  const chart = heatMap(x, names, z, {
    text: z.map((row, index) => row.map((share) => `length ${names[index]}: ${(100 * share).toFixed(1)}%`)),
    hoverinfo: "text",
    zmin: 0,
    scale: "share of the weight",
    colorbar: { tickformat: ".0%" },
    colorscale: [
      [0, "#f7f8fa"],
      [0.35, "#7fb8c4"],
      [1, "#12324f"],
    ],
  });
  return { ...chart, note: `Weight moves to shorter intervals when the world changes. ${note}` };
}

const CHARTS = {
  outcomes: outcomesChart,
  regret: regretChart,
  weights: weightsChart,
  heat: heatChart,
  lengths: lengthsChart,
};
