// A chart over the parts of a view. Plotly only draws it: reading values and choosing a period are done here,
// in the same way for a mouse, a finger and a keyboard. That leaves a swipe free to scroll the page.

const styled = (name) => getComputedStyle(document.body).getPropertyValue(name);
const [INK, OURS, WORSE, AVERAGE, BEST] = ["--ink", "--ours", "--worse", "--average", "--best"].map(styled);
const PALETTE = styled("--palette").split(/\s+/);
const PERCENTS = { tickformat: ".0%" };

const plotted = (clock) => (data.isTimed ? new Date(clock / 1000).toISOString().slice(0, -1) : clock);

// The parts, with where they lie. Each reaches half the usual gap beyond its first and last round.
function placed(parts) {
  const ends = parts.map(({ start, stop }) => [firsts[start].first, lasts[stop - 1].last]);
  const gaps = Float64Array.from(ends.slice(1), ([first], at) => first - ends[at][1]).sort();
  const reach = (gaps[gaps.length >> 1] || (data.isTimed ? 3600e6 : 1)) / 2;
  return ends.map(([first, last], at) => ({ ...parts[at], left: first - reach, right: last + reach }));
}

// A series is a trace of Plotly's with a `colour`, and with no positions on the horizontal axis.
function traceOf({ colour: color, line, fills = 1, ...series }, places) {
  const x = places.map(({ left, right }) => plotted((left + right) / 2));
  const width = places.map(({ left, right }) => (fills * (right - left)) / (data.isTimed ? 1000 : 1));
  const mode = places.length < 32 ? "lines+markers" : "lines";
  const marker = { color, size: 4, line: { color, width: 0.5 } };
  return { x, width, mode, marker, line: { color, width: 1.6, ...line }, ...series };
}

const across = (left, right) => ({ x0: plotted(left), x1: plotted(right), yref: "paper", y0: 0, y1: 1 });
const SHADED = { fillcolor: WORSE, opacity: 0.15, line: { width: 0 } };

// A labelled line for a change of settings.
function markOf(at, [left, right]) {
  if (at < left || at > right) return [];
  const xanchor = at > (left + right) / 2 ? "right" : "left";
  const label = { text: "settings changed", textposition: "end", textangle: 0, xanchor, yanchor: "bottom" };
  return { type: "line", ...across(at, at), line: { width: 1, dash: "dot" }, label };
}

function layoutOf(figure, places, { yaxis, shaded }) {
  const range = [places[0].left, places.at(-1).right];
  const title = (text) => ({ text, font: { size: 12 }, standoff: 4 });
  const ticks = { ticks: "outside", tickangle: 0, nticks: Math.max(4, Math.round(figure.clientWidth / 100)) };
  const scale = data.isTimed ? { type: "date" } : { tickformat: ",.10~r", zeroline: false };
  const shades = places.filter((one) => shaded && overlap(one, shaded));
  const marks = data.changes.flatMap((change) => markOf(parseEnd(change).first, range));
  return {
    font: { family: styled("font-family"), size: 11, color: styled("--faint") },
    margin: { l: 60, r: 8, t: 18, b: 50, autoexpand: false }, // The inset of .area.
    xaxis: { ...scale, ...ticks, range: range.map(plotted), title: title(data.axis), showgrid: false },
    yaxis: { zerolinecolor: AVERAGE, exponentformat: "SI", title: title(figure.dataset.axis), ...yaxis },
    shapes: [...shades.map(({ left, right }) => ({ ...SHADED, ...across(left, right) })), ...marks],
    showlegend: false,
    barmode: "stack",
  };
}

// `read(index)` gives the values of one part. It and `legend` are lists whose items have a colour and a name.
function drawChart(figure, { parts, series, legend = series.filter((one) => one.name), read, ...chart }) {
  if (!figure.querySelector(".chart")) figure.append(byId("chart").content.cloneNode(true));
  const [holder, area, keys] = figure.querySelectorAll(".plot, .area, .legend");
  const places = placed(parts);
  const traces = series.map((one) => traceOf(one, places));
  Plotly.newPlot(holder, traces, layoutOf(figure, places, chart), { staticPlot: true, responsive: true });
  FILLERS.each(keys, legend);
  figure.ariaLabel = area.firstElementChild.ariaLabel = figure.firstElementChild.innerText;
  read ??= (index) => legend.map((one) => ({ ...one, value: chart.text(one.y[index]) }));
  listenOn(area, places, read);
}

// The area's hidden slider stands on the part being read, so keys and screen readers work as on any slider.
// A selection runs from `anchor` to there.
function listenOn(area, parts, read) {
  const [slider, , tip] = area.children;
  let [anchor, pressedAt, hasShift] = [0, null, false];
  Object.assign(slider, { max: parts.length - 1, value: 0 });
  area.classList.remove("reading");

  const shareOf = (clock) => (clock - parts[0].left) / (parts.at(-1).right - parts[0].left);
  const choose = () => go(addressOf(selected()), area);
  function selected() {
    const [first, last] = [Math.min, Math.max].map((end) => parts[end(anchor, slider.value)]);
    return { ...first, stop: last.stop, right: last.right };
  }
  function moveTo(index, extend) {
    slider.value = index;
    if (!extend) anchor = index;
    const view = selected();
    const [left, right] = [view.left, view.right].map(shareOf);
    area.style = `--left: ${100 * left}%; --right: ${100 * right}%`;
    area.className = `area reading ${left + right > 1 ? "late" : "early"}`;
    slider.ariaValueText = fill(tip, { view, readings: anchor === index ? read(index) : [] }).innerText;
  }
  function partAt({ clientX }) {
    const { left, width } = area.getBoundingClientRect();
    const at = (clientX - left) / width;
    const distances = parts.map((part) => Math.max(shareOf(part.left) - at, at - shareOf(part.right)));
    return distances.indexOf(Math.min(...distances));
  }
  const isDrag = (event) => pressedAt !== null && Math.abs(event.clientX - pressedAt) > 8;

  area.onpointerdown = (event) => {
    if (event.button) return;
    pressedAt = event.clientX;
    area.setPointerCapture(event.pointerId);
    moveTo(partAt(event));
  };
  area.onpointermove = (event) => moveTo(partAt(event), isDrag(event));
  area.onpointerup = (event) => {
    // A tap only reads, as a finger cannot hover.
    if (isDrag(event) || (pressedAt !== null && event.pointerType === "mouse")) choose();
    pressedAt = null;
  };
  area.onpointercancel = () => (pressedAt = null);
  slider.onfocus = slider.oninput = () => moveTo(slider.valueAsNumber, hasShift);
  slider.onkeydown = ({ key, shiftKey }) => {
    hasShift = shiftKey && key !== "Tab";
    if (key === "Enter") choose();
    if (key === "Escape") area.classList.remove("reading");
  };
}
