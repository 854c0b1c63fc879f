// All charts show one period. Dragging over any of them chooses another.

const element = (id) => document.getElementById(id);

function roundAxis(view, clock, width) {
  const [first, last] = [firstOf(view.start), lastBefore(view.stop)];
  const least = Math.max(1, (last - first) / Math.max(2, (width - 260) / 130));
  const unit = 10 ** Math.floor(Math.log10(least));
  const spacing = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= least);
  const tickvals = [];
  for (let round = Math.ceil(first / spacing) * spacing; round <= last; round += spacing)
    tickvals.push(round);
  const ticktext = tickvals.map((round) => `${counted(round)}<br>${clock.text(earliest[stepOf(round)])}`);
  const looks = {
    ticks: "outside",
    tickcolor: "#b9c1cc",
    tickangle: 0,
    hoverformat: ",.0f",
    zeroline: false,
  };
  return { range: [first - 0.5, last + 0.5], tickvals, ticktext, ...looks };
}

async function draw(id, view, clock) {
  const [section, chart] = [element(id), CHARTS[id](view)];
  section.hidden = !chart;
  if (!chart) return;
  section.querySelector(".note").textContent = chart.note;
  if (chart.title) section.querySelector("h2").textContent = chart.title;
  const holder = section.querySelector(".chart");
  const layout = {
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    margin: { l: 84, r: 190, t: 6, b: 42, autoexpand: false },
    showlegend: chart.traces[0]?.type !== "heatmap",
    hovermode: "x unified",
    ...chart.layout,
    xaxis: roundAxis(view, clock, holder.clientWidth),
    yaxis: { fixedrange: true, exponentformat: "SI", ...chart.layout?.yaxis },
  };
  await Plotly.react(holder, chart.traces, layout, {
    displayModeBar: false,
    responsive: true,
    doubleClick: false,
    showTips: false,
  });
}

function describe(view, clock, asked) {
  const [first, last] = [firstOf(view.start), lastBefore(view.stop)];
  const [best] = rivalsByRegret(view);
  const isAll = first === data.first && last === data.last;
  const notes = [clock.from && `${clock.from} to ${clock.to} (${data.zone}).`];
  if (isAll) notes.push("Drag over a chart to see a period's regret.");
  if (asked[0] > first || asked[1] < last) {
    notes.push(
      `Widened from rounds ${counted(asked[0])} to ${counted(asked[1])}: this page holds sums of ${counted(data.step)} rounds.`,
    );
  }
  if (data.isEstimate) notes.push("The regret is an estimate; the command gives its standard error.");
  else if (data.isFitted && !isAll)
    notes.push("The rival is that of the whole range; the command fits it to this period.");
  const texts = {
    regret: shown(best?.regret ?? NaN),
    rival: best ? data.rivals[best.rival] : "-",
    loss: best ? shown(sum(losses, view.start, view.stop)) : "-",
    scored: counted(sum(scored, view.start, view.stop)),
    note: notes.filter(Boolean).join(" "),
    command: `${data.command} --from ${asked[0]} --to ${asked[1]}`,
  };
  for (const [name, text] of Object.entries(texts)) element(`period-${name}`).textContent = text;
  element("period-regret").classList.toggle("behind", best?.regret > 0);
  [element("from").value, element("to").value] = [first, last];
}

async function showRounds(from, to) {
  const asked = [from, to]
    .map((round) => clamp(round, data.first, data.last))
    .sort((left, right) => left - right);
  const view = { start: stepOf(asked[0]), stop: stepOf(asked[1]) + 1 };
  const clock = clockOf(view);
  document.body.dataset.state = "drawing";
  describe(view, clock, asked);
  await Promise.all(Object.keys(CHARTS).map((id) => draw(id, view, clock)));
  document.body.dataset.state = "drawn";
}

const showAll = () => showRounds(data.first, data.last);

function listen() {
  for (const holder of document.querySelectorAll("section:not([hidden]) > .chart")) {
    holder.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
      if (from !== undefined || to !== undefined) showRounds(...holder.layout.xaxis.range.map(Math.round));
    });
    holder.on("plotly_click", ({ points }) => {
      const interval = points[0].customdata;
      if (interval) showRounds(interval.first, interval.last);
    });
  }
  element("range").addEventListener("submit", (event) => {
    event.preventDefault();
    showRounds(element("from").valueAsNumber, element("to").valueAsNumber);
  });
  element("reset").addEventListener("click", showAll);
  document.querySelectorAll(".worst tr:has(td)").forEach((row, index) => {
    const show = () => showRounds(...data.worst[index]).then(() => element("charts").scrollIntoView());
    row.tabIndex = 0;
    row.addEventListener("click", show);
    row.addEventListener("keydown", (event) => event.key === "Enter" && show());
  });
}

async function start() {
  const packed = new Blob([bytesOf(element("library").textContent)]).stream();
  const script = document.createElement("script");
  script.textContent = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(script);
  element("charts").hidden = false;
  await showAll();
  listen();
}

start();
