// The controls, and the address. The address alone says what is shown, so reloads, Back and links work.

const controls = byId("controls").elements;
const asked = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const streamNamed = (name) => (data.streams.includes(name) ? data.streams.indexOf(name) : null);

// The view nearest to what an address asks for, and the ways in which it differs from that.
function viewOf({ from, to, stream, expert }) {
  const { refusal, isWidened, ...period } = parsePeriod(from, to);
  const view = { ...WHOLE, ...period, stream: streamNamed(stream), expert };
  const unknownStream = view.stream === null && stream !== data.onlyStream && stream;
  const unknownExpert = !named(sumsOf("experts", view), expert) && expert;
  return { view, refusal, isWidened, unknownStream, unknownExpert };
}

function sectionsOf(standing) {
  const weights = weightsIn(standing);
  return {
    ...standing,
    verdict: verdictOn(standing),
    byStream: streamsIn(standing),
    when: periodsIn(standing),
    forecasts: forecastsIn(standing),
    coverage: coverageIn(standing),
    weights,
    workings: workingsIn(standing, weights?.colours),
  };
}

function show() {
  const { view, ...faults } = viewOf(asked());
  const standing = standingOf(view);
  const typed = faults.refusal || faults.isWidened ? {} : asked();
  controls.from.value = typed.from || endsOf(view)[0];
  controls.to.value = typed.to || endsOf(view)[1];
  controls.stream.value = view.stream ?? "";
  const stream = view.stream !== null && { name: data.streams[view.stream] };
  const extent = { view, stream, isWhole: isWhole(view), isZoomed: stream || !isWhole(view) };
  const isPooled = !stream && data.onlyStream === null;
  fill(document.body, { ...data, ...faults, ...extent, isPooled, ...(standing && sectionsOf(standing)) });
}

// Show another address. What the reader used, such as a chart that was dragged over, stays where it is.
function go(address, used = document.activeElement) {
  const before = used.getBoundingClientRect().top;
  history.pushState(null, "", address);
  show();
  scrollBy(0, used.getBoundingClientRect().top - before);
}

addEventListener("popstate", show);
// A link asks for a period's figures, which are at the top. Scrolling comes last, or Back would return there.
addEventListener("click", (event) => {
  if (!event.target.hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(event.target.hash, document.body);
  byId("question").focus({ preventScroll: true });
  scrollTo(0, 0);
});
byId("controls").onsubmit = (event) => {
  event.preventDefault();
  const typed = { stream: asked().stream, from: controls.from.value, to: controls.to.value };
  if (viewOf(typed).refusal) fill(byId("message"), { ...data, ...viewOf(typed) });
  else go(addressWith(typed));
};
controls.whole.onclick = () => go(addressWith({ stream: asked().stream }));
byId("everything").onclick = () => go("#", document.body);
controls.stream.onchange = () => {
  const { from, to } = viewOf(asked()).refusal ? {} : asked();
  go(addressWith({ stream: data.streams[controls.stream.value], from, to }));
};

for (const name of data.streams.toSorted(compareNames))
  controls.stream.add(new Option(FORMATS.text(name), streamNamed(name)));
document.head.append(create("script", { text: await (await inflated(byId("library").textContent)).text() }));
byId("audit").open = false;
show();
document.body.dataset.state = "drawn";
