// The controls, and the address. The address alone says what is shown, so reloads, Back and shared links work.

const SECTIONS = {
  verdict: verdictSection,
  streams: streamsSection,
  series: seriesSection,
  when: whenSection,
  forecast: forecastSection,
  coverage: coverageSection,
  weights: weightsSection,
  workings: workingsSection,
};

const byId = (id) => document.getElementById(id);
const asked = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// The view nearest to what an address asks for, and a sentence for each way in which it differs from that.
function viewOf({ from, to, stream, expert }) {
  const place = data.streams.indexOf(stream);
  const view = { ...wholeRange(), stream: place < 0 ? null : place, expert };
  const messages = [];
  if (stream !== undefined && place < 0 && stream !== data.onlyStream) {
    const shown = data.onlyStream === null ? "all streams" : "the one that it has";
    messages.push(`This report cannot show a stream "${stream}" alone, so it shows ${shown}.`);
  }
  try {
    Object.assign(view, parsePeriod(from, to));
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    messages.push(error.message);
    view.isRefused = true;
  }
  if (view.isWidened)
    messages.push(`This page holds sums by ${data.slotName}, so that was widened to ${labelOf(view)}.`);
  if (expert !== undefined && !sumsOf("experts", view).some((one) => one.name === expert))
    messages.push(`No expert "${expert}" took part in these rounds.`);
  return { view, message: messages.join(" ") };
}

function showControls(view, message) {
  const typed = view.isRefused || view.isWidened ? {} : asked();
  const [first, last] = endsOf(view);
  byId("from").value = typed.from || first.exact;
  byId("to").value = typed.to || last.exact;
  byId("stream").value = view.stream ?? "";
  byId("message").textContent = message;
  const stream = view.stream === null ? "All streams, " : `Stream ${streamName(view.stream)}, `;
  const named = data.streams.length ? stream : "";
  byId("showing").textContent = capitalised(named + labelOf(view));
  byId("zoomed").hidden = isWholeRange(view) && view.stream === null;
  byId("zoomed").firstElementChild.replaceChildren(`Zoomed in: ${named}`, ...periodText(view));
}

// The page has its full height before this first waits, so the browser can then restore a place in it.
async function show() {
  document.body.dataset.state = "drawing";
  const { view, message } = viewOf(asked());
  const [focused, standing] = [document.activeElement.id, standingOf(view)];
  showControls(view, message);
  document.querySelectorAll(".plot").forEach((holder) => Plotly.purge(holder));
  for (const [id, section] of Object.entries(SECTIONS)) {
    const contents = standing
      ? section(view, standing)
      : id === "verdict" && paragraph("This stream has no scored round in this period.");
    byId(id).hidden = !contents;
    byId(id).lastElementChild.replaceWith(element("div", {}, contents));
  }
  if (focused) byId(focused)?.focus({ preventScroll: true });
  await Promise.all(undrawn.splice(0).map((draw) => draw()));
  document.body.dataset.state = "drawn";
}

// Show another address. Whatever has the focus, such as a chart that was dragged over, stays where it is.
function go(address) {
  const { id } = document.activeElement;
  const top = () => (id && byId(id)?.getBoundingClientRect().top) || 0;
  const before = top();
  history.pushState(null, "", address);
  show();
  scrollBy(0, top() - before);
}

// A link asks for a period's figures, which are at the top. Scrolling comes last, or Back would return there.
function follow(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
  byId("question").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function listen() {
  addEventListener("popstate", show);
  addEventListener("click", follow);
  byId("controls").onsubmit = (event) => {
    event.preventDefault();
    const typed = { stream: asked().stream, from: byId("from").value, to: byId("to").value };
    const { view, message } = viewOf(typed);
    if (view.isRefused) byId("message").textContent = message;
    else go(addressWith(typed));
  };
  byId("whole").onclick = () => go(addressWith({ stream: asked().stream }));
  byId("everything").onclick = () => go(addressWith({}));
  byId("stream").onchange = ({ target }) => {
    const { from, to } = viewOf(asked()).view.isRefused ? {} : asked();
    go(addressWith({ stream: data.streams[target.value], from, to }));
  };
  // Phones report a new height whenever their toolbar slides, which needs no new drawing.
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) show();
    width = innerWidth;
  });
}

async function start() {
  const [library] = await Promise.all([inflated(byId("library").textContent).text(), unpackData()]);
  document.head.append(element("script", {}, library));
  const options = data.streams.map((_, stream) => new Option(streamName(stream), stream));
  byId("stream").append(...options.sort((left, right) => compareNames(left.text, right.text)));
  byId("stream").parentNode.hidden = !data.streams.length;
  if (!data.isTimed) document.querySelectorAll(".end").forEach((label) => label.append(" round"));
  byId("controls").hidden = false;
  byId("audit").open = false;
  listen();
  await show();
}

start();
