// The first section: whether combining helped, and the main figures of the view.

// The scorer's rule for figures that have had no test: a lead counts only if it is over every rival.
function judged({ informed }, rivals) {
  if (!informed) return { kind: "nothing_learned", headline: "No outcome could yet be learned from" };
  const unbeaten = rivals.find((rival) => !isLower(rival.ourScore, rival.score));
  if (!unbeaten) return { kind: "unclear", headline: "It came out ahead", couldBeChance: true };
  return { kind: "not_helped", headline: unbeaten === rivals[0] ? "No" : `Not against ${unbeaten.title}` };
}

// Our score, and those that it is compared with: the simple rivals, then the best expert or fixed choice.
function contestOf(standing) {
  const { view } = standing;
  const isByWis = data.isByQuantiles && Boolean(totalOf("average_quantiles", view));
  const { rounds, score, best } = isByWis ? quantileStandingOf(view) : standing;
  const simple = rivalsOf(isByWis ? "average_quantiles" : "rivals", view);
  const rivals = simple.map((one) => ({ ...one, title: data.rivals[one.name], colour: AVERAGE }));
  if (best) rivals.push({ ...best, title: `${data.bestIs} ${best.name}`, colour: BEST });
  for (const [place, one] of rivals.entries()) {
    const joint = place === 0 ? " That is" : place < rivals.length - 1 ? "," : ", and";
    Object.assign(one, { joint, gap: compared(one.ourScore, one.score), isPartial: one.rounds < rounds });
  }
  const bars = [{ title: data.label, colour: OURS, score }, ...rivals];
  for (const bar of bars) bar.share = Math.max(0, bar.score / Math.max(...bars.map((one) => one.score))) || 0;
  return { isByWis, score, rivals, bars };
}

const bySign = (value, above, below, zero) => (value > 0 ? above : value < 0 ? below : zero);
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

function commandFor(view) {
  const [from, to] = endsOf(view);
  const stream = view.stream === null ? [] : [`--stream=${data.streams[view.stream]}`];
  // An audit refuses a start that takes in pruned rounds. With no start, it begins after them.
  const start = data.startsAtPruning && view.start === 0 ? [] : ["--from", from];
  return [...data.command, ...stream, ...start, "--to", to].map((word) => ({ word: quoted(word) }));
}

function verdictOn(standing) {
  const { view, rounds, error, experts, skill } = standing;
  const contest = contestOf(standing);
  // The expert of a worst stretch may be too brief to count as the best, so the stretch's link names it.
  const chosen = named(experts, view.expert);
  const rival = chosen ?? standing.best;
  // Sums allow no test, and give no series its scale. Only a backtest's or a panel's whole range has those.
  const isEverything = isWhole(view) && view.stream === null;
  return {
    ...contest,
    tested: isEverything && standing.informed !== 0 && data.tested,
    panel: isEverything && data.panel,
    judged: experts.length && judged(standing, contest.rivals),
    chosen,
    rival: rival && { ...rival, than: bySign(rival.regret, "more than", "less than", "as much as") },
    mae: standing.absolute_error / rounds,
    bias: error / rounds,
    way: bySign(error, "high", "low", "neither high nor low"),
    isWorse: skill < 0,
    interval: bandsOf(view).find((band) => band.isInterval),
    command: data.command.length && commandFor(view),
  };
}
