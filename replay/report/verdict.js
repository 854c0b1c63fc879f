// The first section: whether combining helped, and the main figures of the view.

const WIS = { name: "WIS", meaning: "the weighted interval score, which charges for width and for misses" };

// Our score, and those that it is compared with: the simple rivals, then the best expert or fixed choice.
function contestOf(view, standing) {
  const isByQuantiles = data.isByQuantiles && Boolean(totalOf("average_quantiles", view));
  const { rounds, score, best } = isByQuantiles ? quantileStandingOf(view) : standing;
  const simple = isByQuantiles
    ? quantileRivalsOf("average_quantiles", view).map((one) => ({ ...one, name: "average" }))
    : rivalsOf("rivals", view);
  const rivals = simple.map((one) => ({ ...one, title: data.rivals[one.name], colour: COLOURS.average }));
  const kind = hasExperts() ? "best expert, " : words.isEstimate ? "best arm, by estimate, " : "";
  if (best) rivals.push({ ...best, title: `the ${kind}${best.name}`, colour: COLOURS.best });
  return { rounds, score, rivals, isByQuantiles, figure: isByQuantiles ? WIS : measure };
}

const answer = (kind, headline) => element("b.answer", { dataset: { kind } }, `${headline}:`);

// The scorer's rule for figures that have had no test: a lead counts only if it is over every rival.
function judge({ informed }, rivals) {
  if (!informed) return ["nothing_learned", "No outcome could yet be learned from"];
  const unbeaten = rivals.find((rival) => !isLower(rival.our_loss, rival.loss));
  if (!unbeaten) return ["unclear", "It came out ahead"];
  return ["not_helped", unbeaten === rivals[0] ? "No" : `Not against ${unbeaten.title}`];
}

// A panel's scaled score rests on each series' scale over the whole range, so no part of that has one.
const panelOf = (view) => isWholeRange(view) && view.stream === null && data.panel;

function verdictOnPanel({ scaled_loss, average_scaled_loss, p_value }, { score, rivals, figure }) {
  const isAhead = isLower(scaled_loss, average_scaled_loss);
  const isClear = p_value !== null && p_value < data.significant;
  const [kind, headline] = !isAhead
    ? ["not_helped", "No"]
    : isClear
      ? ["helped", "It beat the plain average"]
      : ["unclear", "It came out ahead of the plain average, which could be chance"];
  const p = p_value < 0.001 ? "p < 0.001" : `p = ${p_value?.toFixed(3)}`;
  return [
    answer(kind, headline),
    ` the scaled ${data.isByQuantiles ? "WIS" : "loss"} of ${words.ours} was `,
    strong(compared(scaled_loss, average_scaled_loss)),
    ` that of the plain average (${p_value === null ? "too few times to test" : p}).`,
    ` In the data's units, where large series count most, its ${figure.name} was ${measure.text(score)},`,
    ` ${compared(rivals[0].ourScore, rivals[0].score)} the plain average's.`,
  ];
}

function panelTiles({ scaled_loss, average_scaled_loss, won, series }) {
  const name = data.isByQuantiles ? "Scaled WIS" : "Scaled loss";
  return tiles([
    [name, meanText(scaled_loss), `the plain average's is ${meanText(average_scaled_loss)}`],
    ["Series won", percent(won), `of ${counted(series)}, against the plain average`],
  ]);
}

function verdictOn(view, standing, { rounds, score, rivals, figure }) {
  // A backtest tests its whole range. Sums allow no test, so no other verdict says that combining helped.
  if (data.tested && isWholeRange(view) && view.stream === null)
    return [answer(data.tested.kind, data.tested.headline), " ", data.tested.detail];
  if (panelOf(view) && standing.informed) return verdictOnPanel(data.panel, { score, rivals, figure });
  const [kind, headline] = standing.experts.length ? judge(standing, rivals) : [];
  const gaps = rivals.map((rival, place) => [
    place === 0 ? " That is " : place < rivals.length - 1 ? ", " : ", and ",
    strong(compared(rival.ourScore, rival.score)),
    ` that of ${rival.title}`,
    rival.rounds < rounds && ` (on ${plural(rival.rounds, "shared round")})`,
  ]);
  return [
    kind && [answer(kind, headline), " "],
    `${kind ? "the" : "The"} ${figure.name} of ${words.ours} was `,
    strong(measure.text(score)),
    ".",
    rivals.length && [gaps, "."],
    kind === "unclear" && " A small or brief lead can be chance, which this page does not test.",
  ];
}

function comparisonOf({ rounds, score, rivals, figure }) {
  const bars = [{ title: words.label, colour: COLOURS.ours, rounds, score }, ...rivals];
  const longest = Math.max(...bars.map((bar) => bar.score));
  const rows = bars.map((bar) => {
    const shared = `on ${plural(bar.rounds, "round")}, where ours was ${measure.text(bar.ourScore)}`;
    const style = `width: ${Math.max(0, (100 * bar.score) / longest) || 0}%; background: ${bar.colour}`;
    return element(
      "div",
      {},
      element("span", {}, capitalised(bar.title), " ", bar.rounds < rounds && element("small", {}, shared)),
      element("span.bar", {}, element("i", { style })),
      strong(measure.text(bar.score)),
    );
  });
  return figureOf(`${capitalised(figure.name)}: ${figure.meaning}. Lower is better.`, "comparison", rows);
}

// The expert of a worst stretch may be too brief to count as the best, so the stretch's link names it.
function besideExpert({ name, rounds, score, ourScore, regret }, standing) {
  return element(
    "p",
    { id: "beside" },
    "Here ",
    strong(name),
    ` took part in ${shareOfRounds(rounds, standing.rounds)} ${standing.rounds === 1 ? "round" : "rounds"}.`,
    ` Its ${measure.name} was ${measure.text(score)}, where ours was ${measure.text(ourScore)}:`,
    ` a regret of ${sumText(regret)}.`,
  );
}

const bySign = (value, above, below, zero) => (value > 0 ? above : value < 0 ? below : zero);

// Each is [name, value, meaning], and the meaning says which way the value points.
function pointTiles(standing, rival) {
  const { rounds, absolute_error, error } = standing;
  const skill = skillOf(standing);
  const way = bySign(error, "high", "low", "neither high nor low");
  const than = rival && bySign(rival.regret, "more than", "less than", "as much as");
  return [
    words.isNumeric && !measure.isMae && ["MAE", meanText(absolute_error / rounds), "the mean size of a miss"],
    words.isNumeric && ["Bias", meanText(error / rounds), `on average it ran ${way}`],
    hasExperts() && [
      "Skill",
      percent(skill),
      skill < 0 ? "we lost more than the plain average" : "of the plain average's loss saved",
    ],
    rival && [
      "Regret",
      sumText(rival.regret),
      `we lost ${than} ${rival.name}${words.isEstimate ? ", by estimate" : ""}`,
    ],
  ];
}

function commandNotes(view, { best }, { isByQuantiles }) {
  const prints = isByQuantiles ? "This audits the same rounds: " : "This prints the same figures: ";
  return [
    !best && note("The command below also fits the best fixed choice to this period, and compares with it."),
    note(prints, commandFor(view)),
  ];
}

function verdictSection(view, standing) {
  const contest = contestOf(view, standing);
  const chosen = standing.experts.find((one) => one.name === view.expert);
  const [band] = bandsOf(view);
  return [
    chosen && besideExpert(chosen, standing),
    element("p.verdict", {}, verdictOn(view, standing, contest)),
    panelOf(view) && panelTiles(data.panel),
    contest.rivals.length && comparisonOf(contest),
    tiles([
      ["Rounds", counted(standing.rounds), `${words.decisions} with a known outcome`],
      ...(contest.isByQuantiles ? [] : pointTiles(standing, chosen ?? standing.best)),
      band?.isInterval && ["Coverage", percent(band.coverage), `of outcomes in the ${band.name}`],
    ]),
    contest.isByQuantiles &&
      note(`The experts gave only quantiles. Further down, ${measure.name}, skill and regret are of the medians.`),
    data.command.length && commandNotes(view, standing, contest),
  ];
}
