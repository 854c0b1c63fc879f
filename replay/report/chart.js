// A chart over the parts of a view. Plotly only draws it: reading values and choosing a period are done here,
// in the same way for a mouse, a finger and a keyboard. That leaves a swipe free to scroll the page, and keeps
// the log's names away from Plotly, which would read them as markup.

const COLOURS = {
  ink: "#1b2430",
  ours: "#1d62d0",
  forecast: "#3a9bff",
  worse: "#cf4520",
  average: "#8a94a3",
  best: "#d99a06",
  others: "#d3d8df",
};
const PALETTE = [
  "#2f7fc1",
  "#f08c2e",
  "#3a9d6b",
  "#d1495b",
  "#8e6bbf",
  "#35b5c4",
  "#b8a02a",
  "#e48fc0",
  "#8c613c",
  "#27406b",
];
const MARGIN = { l: 60, r: 8, t: 18, b: 50 };

// Charts are drawn once they are in the page, and so have a width.
const undrawn = [];

const plotted = (clock) => (data.isTimed ? dateOf(clock).toISOString().slice(0, -1) : clock);

// Where parts lie on the horizontal axis. Each reaches half the usual gap beyond its first and last round.
function placesOf(parts) {
  const ends = parts.map(({ start, stop }) => [clockAtFirst(start), clockAtLast(stop - 1)]);
  const gaps = ends
    .slice(1)
    .map(([first], index) => first - ends[index][1])
    .sort((left, right) => left - right);
  const reach = (gaps[gaps.length >> 1] || (data.isTimed ? HOUR : 1)) / 2;
  return ends.map(([first, last]) => ({
    left: first - reach,
    middle: (first + last) / 2,
    right: last + reach,
  }));
}

function lineTrace(parts, y, color, width = 1.6) {
  const x = placesOf(parts).map((place) => plotted(place.middle));
  const mode = parts.length < 32 && width ? "lines+markers" : "lines";
  return { x, y, mode, line: { color, width }, marker: { size: 4 } };
}

function barTrace(parts, y, color, fill = 0.86) {
  const places = placesOf(parts);
  const width = places.map(({ left, right }) => (fill * (right - left)) / (data.isTimed ? 1000 : 1));
  return {
    type: "bar",
    x: places.map((place) => plotted(place.middle)),
    y,
    width,
    marker: { color, line: { width: 0.5, color } },
  };
}

// The traces and the vertical axis of a heat map, with a row for each name. Colours are [place, colour].
function heatMap(parts, names, z, [zmin, zmax], colorscale) {
  const places = placesOf(parts);
  const x = [...places.map((place) => place.left), places.at(-1).right].map(plotted);
  const trace = { type: "heatmap", x, y: names, z, zmin, zmax, colorscale, showscale: false, ygap: 1 };
  return { traces: [trace], yaxis: { type: "category", nticks: 10, showgrid: false } };
}

// The traces, legend and readings of some series, each [colour, name, values].
const drawingOf = (parts, series, text, traceOf = lineTrace) => ({
  traces: series.map(([colour, , values]) => traceOf(parts, values, colour)),
  legend: series,
  read: (index) => series.map(([colour, name, values]) => [colour, name, text(values[index])]),
});

// A labelled line for each change of settings, and for the end of what was pruned.
function markLines([left, right]) {
  const marks = data.marks.filter(({ at }) => left <= at && at <= right);
  const line = { color: COLOURS.ink, width: 1, dash: "dot" };
  return marks.map(({ at, label: text }) => {
    const xanchor = at > (left + right) / 2 ? "right" : "left";
    const label = { text, textposition: "end", textangle: 0, xanchor, yanchor: "bottom" };
    return { type: "line", x0: plotted(at), x1: plotted(at), yref: "paper", y0: 0, y1: 1, line, label };
  });
}

function plot(holder, range, { traces, yTitle, yaxis, shapes = [] }) {
  const title = (text) => ({ text, font: { size: 12 }, standoff: 4 });
  const xaxis = {
    ...(data.isTimed ? { type: "date" } : { type: "linear", tickformat: ",.10~r" }),
    range: range.map(plotted),
    title: title(data.isTimed ? `Time (${data.zone})` : "Round"),
    nticks: Math.max(4, Math.round(holder.clientWidth / 100)),
    ticks: "outside",
    tickcolor: "#c4cad3",
    tickangle: 0,
    showgrid: false,
    zeroline: false,
  };
  const layout = {
    font: { family: getComputedStyle(holder).fontFamily, size: 11, color: "#566171" },
    margin: { ...MARGIN, autoexpand: false },
    xaxis,
    yaxis: { zerolinecolor: COLOURS.average, exponentformat: "SI", title: title(yTitle), ...yaxis },
    showlegend: false,
    barmode: "stack",
    shapes: [...shapes, ...markLines(range)],
  };
  return Plotly.newPlot(holder, traces, layout, { staticPlot: true });
}

// `read(index)` gives the values of one part, each as [colour, name, value]. `legend` is a list of [colour, name].
function chart({ id, title, parts, legend = [], read, ...drawing }) {
  const places = placesOf(parts);
  const range = [places[0].left, places.at(-1).right];
  const [holder, cursor] = [element("div.plot", { ariaHidden: true }), element("div.cursor")];
  const tip = element("div.tip", { role: "status" });
  const inset = `inset: ${MARGIN.t}px ${MARGIN.r}px ${MARGIN.b}px ${MARGIN.l}px`;
  const help = "Arrow keys read the values, Shift extends a period, and Enter shows it.";
  const area = element(
    "div.area",
    { id, tabIndex: 0, role: "application", ariaLabel: `${title}. ${help}`, style: inset },
    cursor,
    tip,
  );
  const fraction = (clock) => (clock - range[0]) / (range[1] - range[0]);
  // The part that a selection began on, and the one that it has reached.
  let [anchor, reached, pressedAt] = [0, 0, null];

  const chosen = () => [Math.min(anchor, reached), Math.max(anchor, reached)];
  const selected = ([first, last] = chosen()) => ({ ...parts[first], stop: parts[last].stop });
  function moveTo(index, extend) {
    reached = Math.max(0, Math.min(index, parts.length - 1));
    if (!extend) anchor = reached;
    const [first, last] = chosen();
    const [left, right] = [places[first].left, places[last].right].map(fraction);
    cursor.style = `left: ${100 * left}%; width: ${100 * (right - left)}%`;
    tip.style =
      left + right > 1
        ? `right: min(${100 * (1 - left)}% + 8px, 100% - 190px)`
        : `left: min(${100 * right}% + 8px, 100% - 190px)`;
    const readings = anchor === reached ? read(reached).filter(Boolean) : [];
    const lines = readings.map(([colour, name, value]) =>
      element("div", {}, element("span", {}, colour && swatch(colour), name), strong(value)),
    );
    tip.replaceChildren(strong(periodText(selected())), ...lines);
    area.classList.add("reading");
  }
  function partAt({ clientX }) {
    const { left, width } = area.getBoundingClientRect();
    const clock = range[0] + ((clientX - left) / width) * (range[1] - range[0]);
    const distances = places.map((place) => Math.max(place.left - clock, clock - place.right));
    return distances.indexOf(Math.min(...distances));
  }
  const hide = () => ((pressedAt = null), area.classList.remove("reading"));
  const choose = () => go(addressOf(selected()));

  area.onpointerdown = (event) => {
    if (event.button) return;
    pressedAt = event.clientX;
    area.focus({ preventScroll: true });
    area.setPointerCapture(event.pointerId);
    moveTo(partAt(event));
  };
  const isDrag = (event) => pressedAt !== null && Math.abs(event.clientX - pressedAt) > 8;
  area.onpointermove = (event) => moveTo(partAt(event), isDrag(event));
  area.onpointerup = (event) => {
    // A tap only reads, as a finger cannot hover.
    if (isDrag(event) || (pressedAt !== null && event.pointerType === "mouse")) choose();
    pressedAt = null;
  };
  area.onpointerleave = (event) => event.pointerType === "mouse" && hide();
  area.onpointercancel = area.onblur = hide;
  area.onfocus = () => area.classList.contains("reading") || moveTo(reached);
  area.onkeydown = (event) => {
    const leap = Math.ceil(parts.length / 10);
    const steps = {
      ArrowLeft: -1,
      ArrowRight: 1,
      PageUp: -leap,
      PageDown: leap,
      Home: -Infinity,
      End: Infinity,
    };
    if (event.key === "Enter") choose();
    else if (event.key === "Escape") hide();
    else if (event.key in steps && !event.altKey && !event.metaKey)
      moveTo(reached + steps[event.key], event.shiftKey);
    else return;
    event.preventDefault();
  };

  undrawn.push(() => plot(holder, range, drawing));
  const keys = legend.filter(Boolean).map(([colour, name]) => element("li", {}, swatch(colour), name));
  return figureOf(title, "plotted", element("div.chart", {}, holder, area), element("ul.legend", {}, keys));
}
