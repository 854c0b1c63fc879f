"""The report, read in a browser. Its figures are checked against what the command beside them prints."""

import json
import re
import shlex
import shutil
import sys
from datetime import datetime
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from firefox import firefox
from pytest import approx
from workbench import HOUR, START, forecasts, hashes, make_log, saol

import saol_es
from saol_es import InputError, audit, report
from saol_es.display import as_text, text_of
from saol_es.replay.report import data, page, report_page, skimming

DRAWN = "body[data-state=drawn]"
IS_DRAWN = f"() => document.querySelector('{DRAWN}')"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
STRETCHES = 'table[aria-label="Worst stretches"]'


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not on the PATH")


@pytest.fixture(scope="module")
def chromium():
    path = program("chromium", "chromium-browser")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


class Reader:
    """A log's report, open in a browser."""

    def __init__(self, tab, path, log, write=report, **asked):
        self.tab, self.log, self.path = tab, log, path
        write(log, self.path, **asked)
        tab.goto("about:blank")
        tab.goto(self.path.as_uri())
        tab.wait_for_function(IS_DRAWN)

    def text(self, selector):
        return self.texts(selector)[0].strip()

    def texts(self, selector):
        script = "all => all.filter(one => one.checkVisibility()).map(one => one.innerText)"
        return self.tab.eval_on_selector_all(selector, script) or [""]

    def rows(self, table):
        script = """table => {
            const textsOf = row => [...row.cells].filter(cell => !cell.hidden).map(cell => cell.textContent);
            const [titles, ...rows] = [...table.rows].map(textsOf);
            return rows.map(row => Object.fromEntries(row.map((text, at) => [titles[at], text.trim()])));
        }"""
        return self.tab.eval_on_selector(f'table[aria-label="{table}"]', script)

    def tiles(self):
        return dict(zip(*map(self.texts, (".tiles dt", ".tiles b")), strict=True))

    def type(self, first, last):
        self.tab.fill("#from", first)
        self.tab.fill("#to", last)
        self.tab.press("#to", "Enter")

    def visit(self, address):
        self.tab.evaluate("address => location.assign(address)", address)

    def verdict(self):
        """Its kind, and the scores that the bars show."""
        scores = self.texts(".comparison b")
        return self.tab.get_attribute(".answer:visible", "data-kind"), list(map(number, scores))

    def after(self, action):
        before = self.text("#showing")
        action()
        self.tab.wait_for_function("before => showing.innerText != before", arg=before)

    def drag(self, figure, start, end):
        chart = f"{figure} .area"
        self.tab.eval_on_selector(chart, "area => area.scrollIntoView({block: 'center'})")
        box, mouse = self.tab.locator(chart).bounding_box(), self.tab.mouse
        mouse.move(box["x"] + start * box["width"], box["y"] + 60)
        mouse.down()
        mouse.move(box["x"] + end * box["width"], box["y"] + 60, steps=3)
        self.after(mouse.up)

    def audited(self):
        """The audit that the page's command asks for. The page must agree with what that prints."""
        words = " --".join(shlex.split(self.text("#command"))).replace("--from --", "--first=")
        asked = dict(re.findall(r"--(\w+)=(.*?)(?= --|$)", words.replace("--to --", "--last=")))
        found = audit(self.log, **asked)
        printed = set(as_text(found.view(), top=1000).split())
        tiles = self.tiles()
        assert {*tiles.values(), self.text(".verdict b:not(.answer)")} <= printed
        assert tiles["Rounds"] == f"{found.rounds:,}"
        if found.average_loss is not None:
            regret = found.greatest_regret if self.tab.is_visible("#beside") else found.regret
            assert number(tiles["Regret"]) == approx(regret, rel=1e-5)
            assert found.best_expert in self.text(".verdict")
            experts = {row["expert"]: row for row in found.experts}
            for row in self.rows("Weights"):
                theirs = experts[row["Expert"]]
                assert row["Regret"] == text_of(theirs["regret"])
                assert number(row["RMSE"]) == approx(theirs["rmse"], rel=1e-3)
        return found


def number(text):
    return float(text.replace(",", "").removesuffix("%"))


@pytest.fixture(scope="module")
def tabs(chromium):
    """One for each kind of device, since a tab that has compiled the chart library opens pages sooner."""

    @cache
    def tab_of(is_phone):
        # The reader's own zone must play no part.
        tab = chromium.new_page(offline=True, timezone_id="Pacific/Auckland", **(PHONE if is_phone else {}))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
        tab.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        return tab

    return tab_of, (faults := [])


@pytest.fixture
def read(tabs, tmp_path_factory):
    """Any error in a page, or request from it, is a fault."""
    tab_of, faults = tabs
    faults.clear()
    path = tmp_path_factory.getbasetemp() / "report.html"  # What was compiled is kept by address.
    yield lambda log, is_phone=False, **asked: Reader(tab_of(is_phone), path, log, **asked)
    assert not faults


@pytest.fixture(scope="module")
def hourly(tmp_path_factory):
    """From January into April 2024, past a change of Berlin's clocks."""
    table = forecasts(2400, times=True, absent=0.1)
    level, noise = table["y"].to_numpy(), np.random.default_rng(1).normal(size=(2, 2400))
    table = table.set_column(0, "y", [level + noise[0]]).append_column("always", [level + noise[1]])
    return make_log(tmp_path_factory.mktemp("hourly") / "log.saol", table)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Three streams with intervals, for two years. "store 2" has only some days of each month."""
    days = np.datetime64("2023-01-01") + np.arange(730)
    parts = []
    for seed, (stream, step) in enumerate({"store 10": 1, "store 2": 5, "Store 1": 2}.items()):
        own = days[::step]
        table = forecasts(len(own), seed=seed).append_column("time", [own])
        parts.append(table.append_column("stream", [[stream] * len(own)]))
    log = tmp_path_factory.mktemp("stores") / "log.saol"
    return make_log(log, pa.concat_tables(parts), quantiles=(0.1, 0.5, 0.9))


def test_typed_dates_name_a_period_exactly_and_it_outlives_a_reload(read, hourly):
    reader = read(hourly, timezone="Europe/Berlin")
    assert reader.audited().rounds == 2400
    assert all(text in reader.text("main") for text in (*hashes(hourly), "Negative is good", "calendar day"))
    whole = json.loads(
        saol(*shlex.split(reader.tab.text_content("#audit code"))[1:], "--json", cwd=hourly.parent).stdout
    )
    assert (whole["timezone"], whole["worst"]["first"]) == (
        "Europe/Berlin",
        audit(hourly, worst=True).worst.first,
    )
    for typed in ("2024/03/01", "2024.3.31"), ("2024-03", "2024Q1"):
        reader.type(*typed)
        assert reader.text("#showing") == "2024-03-01 to 2024-03-31"
        assert reader.audited().rounds == 31 * 24 - 1
    reader.type("2024-03-31 01:00", "2024-03-31T02:00Z")
    reader.tab.reload()
    reader.tab.wait_for_function(IS_DRAWN)
    assert reader.text("#showing") == "2024-03-31 01:00 to 2024-03-31 04:00"
    assert reader.audited().rounds == 3
    refusals = {
        "01/12/2024": "year first",
        "2024-02-30": "not a date",
        "2024-04": "backwards",
        "2023": "covers",
    }
    for typed, reason in refusals.items():
        reader.type(typed, "2023-12" if typed == "2023" else "2024-03")
        assert reason in reader.text("#message") and reader.tiles()["Rounds"] == "3"


def test_a_drag_a_link_and_the_keyboard_each_choose_a_period(read, hourly):
    reader = read(hourly)
    worst, row = audit(hourly, worst=True).worst, reader.rows("Worst stretches")[0]
    reader.after(reader.tab.locator(f"{STRETCHES} a").first.click)
    found = reader.audited()
    assert (found.first, found.last, number(row["Regret"])) == (
        worst.first,
        worst.last,
        approx(worst.regret, 1e-5),
    )
    reader.after(reader.tab.go_back)
    reader.drag("#forecasts", 0.3, 0.6)
    found = reader.audited()
    assert (found.first, found.last) == approx((720, 1440), abs=12)

    reader.tab.focus("#weights-by-period input")
    reader.tab.keyboard.press("ArrowRight")
    readings = reader.text("#weights-by-period .tip")
    reader.after(lambda: reader.tab.keyboard.press("Enter"))
    assert readings.startswith(reader.text("#showing"))
    found = reader.audited()
    weights = saol_es.export_table(hourly, found.first, found.last, weights=True)
    for row in reader.rows("Weights"):
        mean = np.nan_to_num(weights[f"weight.{row['Expert']}"].to_numpy()).mean()
        assert row["Mean weight"] == f"{mean:.1%}" and row["Mean weight"] in readings
    reader.type("2024-03", "2024-03")
    reader.tab.focus("#gains input")
    for key in "End", "ArrowLeft", "Shift+ArrowLeft", "Shift+ArrowLeft", "Enter":
        reader.tab.keyboard.press(key)
    assert reader.text("#showing") == "2024-03-28 to 2024-03-30"


def test_a_log_too_long_for_the_page_is_summed_and_still_exact(read, hourly, monkeypatch):
    monkeypatch.setattr(page, "_MOST_BYTES", most := len(page.chart_library()) + 110_000)
    reader = read(hourly, first="2024-01-02T07:00", timezone="-05:30")
    assert reader.path.stat().st_size <= most
    assert reader.audited().first == audit(hourly, "2024-01-02T07:00", timezone="-05:30").first
    row = reader.rows("Worst stretches")[0]
    reader.after(reader.tab.locator(f"{STRETCHES} a").first.click)
    assert number(row["Regret"]) == approx(reader.audited().greatest_regret, rel=1e-5)
    reader.type("2024-02-03 10:00", "2024-02-04 10:00")
    assert "widened" in reader.text("#message") and reader.audited().rounds > 25


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_skimmed_log_has_the_audits_figures_and_says_what_is_sampled(read, tmp_path, monkeypatch, is_timed):
    for module, name, value in (
        (skimming, "_LONGEST_READ", 99),
        (skimming, "_SAMPLED", 50),
        (data, "MOST_SLOTS", 9),
    ):
        monkeypatch.setattr(module, name, value)
    table = forecasts(3000, times=is_timed, absent=0.1)
    reader = read(make_log(tmp_path / "log.saol", table), first="2024-01-10" if is_timed else 200)
    assert "from one stretch of rounds in each" in reader.text("#cautions")
    assert "--worst" not in reader.tab.text_content("#audit")
    assert reader.verdict()[1][1] == approx(reader.audited().average_rmse, rel=1e-3)
    reader.type(*(("2024-02-10", "2024-03-10") if is_timed else ("700", "1200")))
    found = reader.audited()
    assert (found.first, found.last) == ((745, 2184) if is_timed else (501, 1500))
    assert re.search(r"the median \(on (9\d|100) rounds in common\)", reader.text(".verdict"))
    assert sum(number(row["Mean weight"]) for row in reader.rows("Weights")) == approx(100, abs=0.2)


def test_a_log_whose_times_come_in_no_order_is_not_skimmed(monkeypatch):
    monkeypatch.setattr(skimming, "_LONGEST_READ", 99)
    times = pa.array(START + HOUR * np.random.default_rng(0).permutation(3000), pa.timestamp("us", "UTC"))
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(forecasts(3000).append_column("time", times), arrival_order=True)
        assert '"isSkimmed": false' in report_page(ledger)


def test_a_long_log_fits_the_size_limit(tmp_path):
    log = make_log(tmp_path / "log.saol", forecasts(50_000, experts=12, times=True))
    assert len(report_page(log).encode()) < 6e6


def test_every_stream_can_be_seen_and_names_stay_whole_and_stay_text(read, tmp_path):
    names = ["</script><h1>x</h1>", "<img src=x> $a", *(f"{'long ' * 9}{end}{' name' * 9}" for end in "ab")]
    table = forecasts(120, experts=40, absent=0.5, times=True)
    table = table.rename_columns(["y", *names, *table.column_names[5:]])
    streams = ["<i>it's</i>", "north & south", "west"]
    with saol_es.open(log := tmp_path / "log.saol") as ledger:
        ledger.ingest(table.append_column("stream", pa.array(streams * 40)), columns=table.column_names[1:-1])
    reader = read(log)
    assert reader.audited().rounds == 120
    reader.type("2024-01-02", "2024-01-03")
    rows = {row["Stream"]: row for row in reader.rows("Streams")}
    for stream in streams[:2]:
        reader.after(lambda stream=stream: reader.tab.select_option("#stream", label=stream))
        assert reader.audited().stream == stream and reader.tiles()["Regret"] == rows[stream]["Regret"]
    assert len(reader.texts("#weights div.listing tbody th")) == 10
    reader.tab.click("#weights .more")
    assert {*names} <= {*reader.texts("#weights div.listing tbody th")}
    assert reader.rows("Weights")[0]["Expert"] in reader.text("#weights .legend")
    assert reader.tab.locator("h1, img, td i, th i").count() == 1


def test_too_many_streams_are_pooled_and_still_count(read, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "_MOST_STREAMS", 2)
    reader = read(make_log(tmp_path / "log.saol", forecasts(90, streams=5)))
    reader.type("3", "11")
    assert reader.audited().rounds > 2 * 9 and len(reader.rows("Streams")) == 2
    assert "The other 3" in reader.text("#streams")


@pytest.mark.parametrize("problem", ["experts", "regression", "classification", "convex", "bandit"])
def test_every_problem_has_a_report_that_agrees_with_its_audit(read, tmp_path, problem):
    columns = dict(zip("abc", np.random.default_rng(0).random((3, 40)), strict=True))
    outcomes = {"regression": columns["a"] ** 2, "classification": np.where(columns["a"] > 0.5, "up", "down")}
    columns |= {"y": outcomes[problem]} if problem in outcomes else {}
    reader = read(log := make_log(tmp_path / "log.saol", pa.table(columns), problem=problem))
    assert number(reader.tiles()["Regret"]) == approx(audit(log).regret, rel=1e-5)
    assert ("estimate" in reader.text("#verdict")) == (problem == "bandit")
    if problem == "classification":
        rate = reader.audited().error_rate
        assert all(number(row["Error rate"]) > 100 * rate for row in reader.rows("Worst stretches"))
    reader.type("5", "30")
    assert ("Regret" in reader.tiles()) == (problem == "experts")


def test_a_backtests_page_has_its_verdict_and_title_and_judges_a_hub_by_its_quantiles(read, tmp_path):
    days, outcomes = np.datetime64("2024-01-01") + np.arange(60), np.random.default_rng(0).normal(size=60)
    (table := tmp_path / "hub.csv").write_text(
        "time,y,model,quantile,value\n"
        + "".join(
            f"{day},{outcome},{model},{level},{bias + 3 * (level - 0.5)}\n"
            for day, outcome in zip(days, outcomes, strict=True)
            for model, bias in (("a", 1), ("b", -3))
            for level in (0.1, 0.5, 0.9)
        )
    )
    roles = {"model": "model", "value": "value", "level": "quantile"}
    reader = read(table, write=lambda table, out: saol_es.backtest(table, report=out, **roles))
    found = saol_es.backtest(table, **roles)
    assert (reader.text("h1"), reader.text(".verdict")) == ("Backtest of hub.csv", found.verdict)
    assert reader.verdict()[0] == "helped"
    assert "saol audit" not in reader.text("main") and "Skill" not in reader.tiles()
    reader.type("2024-02", "2024-02")
    ours, average = [row["wis"] for row in found.scores_by("month") if row["period"] == "2024-02"][:2]
    assert re.match("It came out ahead: the WIS of .* can be chance", reader.text(".verdict"))
    assert reader.verdict()[1][:2] == approx([ours, average], rel=1e-3)


def test_intervals_a_change_of_settings_and_a_pruned_start_are_shown(read, tmp_path):
    table, log = forecasts(600, times=True), tmp_path / "log.saol"
    make_log(log, table.slice(0, 100), quantiles=(0.05, 0.25, 0.5, 0.75, 0.95))
    # Only whole blocks are pruned, and a change of settings starts one.
    for delay, rows in (1, table.slice(100, 200)), (2, table.slice(300)):
        saol_es.change(log, delay=delay, quantiles=(0.05, 0.5, 0.95) if delay == 2 else None)
        make_log(log, rows)
    saol_es.prune(log, before=datetime(2024, 1, 5, 4))
    reader = read(log)
    assert reader.tab.locator("#forecast .shape-label-text").all_text_contents() == ["settings changed"]
    assert "Earlier rounds that were pruned" in reader.text("#cautions")
    assert reader.audited().rounds == audit(log).rounds < 600
    reader.type("2024-01-10", "2024-01-20")
    for row, theirs in zip(reader.rows("Intervals"), reader.audited().quantiles.intervals, strict=True):
        assert row["Held"] == f"{theirs['coverage']:.1%}"
        assert number(row["Mean width"]) == approx(theirs["width"], rel=1e-3)


def test_rounds_out_of_the_order_of_time_are_counted_in_rounds_where_times_would_mislead(tmp_path):
    times = pa.array(START + HOUR * np.random.default_rng(0).permutation(60), pa.timestamp("us", "UTC"))
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(forecasts(60).append_column("time", times), arrival_order=True)
        assert '"isTimed": true' in report_page(ledger, "2024-01-02")
        assert '"isTimed": false' in report_page(ledger, 10, 40)
        with pytest.raises(InputError, match="round numbers"):
            report_page(ledger, 30, "2024-01-02")


def test_on_a_phone_the_charts_fill_the_width_and_a_swipe_scrolls(read, hourly):
    tab = read(hourly, is_phone=True).tab
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    tab.tap("#gains .area")
    assert tab.is_visible("#gains .tip")
    box, before = tab.locator("#gains .area").bounding_box(), tab.evaluate("scrollY")
    assert box["width"] > 280
    session = tab.context.new_cdp_session(tab)
    for kind, rise in ("touchStart", 0), ("touchMove", 40), ("touchMove", 90):
        point = {"x": 200, "y": box["y"] + 120 - rise}
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    tab.locator(f"{DRAWN}").evaluate(
        "(_, top) => new Promise(done => setInterval(() => scrollY > top && done(), 20))",
        before,
        timeout=10_000,
    )
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_on_a_phone_every_column_is_in_sight_and_a_bar_says_that_the_page_is_zoomed(read, stores):
    reader = read(stores, is_phone=True)
    tab, cells = reader.tab, reader.tab.locator(".listing td:visible")
    edges = cells.evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert tab.locator(f"{STRETCHES} td").count() == 25 and max(edges) <= 390
    assert not tab.is_visible("#zoomed")
    reader.drag("#forecasts", 0.3, 0.6)
    assert tab.evaluate("scrollY") > 800 and tab.locator("#zoomed").bounding_box()["y"] == 0
    assert reader.text("#showing").removeprefix("All streams, ") in reader.text("#zoomed")
    reader.after(lambda: tab.tap("#everything"))
    assert not tab.is_visible("#zoomed") and reader.audited().rounds == audit(stores).rounds


def test_typing_and_dragging_leave_the_page_where_it_is_and_back_returns_to_the_place(read, hourly):
    reader = read(hourly)
    tab = reader.tab
    tab.click("#when summary")
    tab.click('table[aria-label="Periods"] button:text("Skill")')
    link = tab.locator(f"{STRETCHES} a").first
    link.evaluate("link => link.scrollIntoView({block: 'center'})")
    place, rows = link.bounding_box(), reader.rows("Periods")
    assert rows == sorted(rows, key=lambda row: number(row["Skill"]))
    box = tab.locator("#from").bounding_box()
    tab.mouse.click(box["x"] + 9, box["y"] + 9)
    tab.keyboard.type("2024")
    assert link.bounding_box() == place
    reader.after(link.click)
    assert tab.evaluate("scrollY") == 0
    reader.after(tab.go_back)
    tab.wait_for_function("() => scrollY > 0")
    assert link.bounding_box() == place and reader.rows("Periods") == rows

    tab.eval_on_selector("#forecasts .area", "area => area.scrollIntoView({block: 'center'})")
    place = tab.locator("#forecasts").bounding_box()
    reader.drag("#forecasts", 0.3, 0.4)
    assert tab.locator("#forecasts").bounding_box() == approx(place, abs=1)


@pytest.mark.parametrize("is_phone", [False, True], ids=["desktop", "phone"])
def test_every_control_and_chart_has_an_accessible_name(read, stores, is_phone):
    reader = read(stores, is_phone)
    reader.visit("#stream=store+2")
    for summary in reader.tab.locator("summary:visible").all():
        summary.click()
    tree = reader.tab.context.new_cdp_session(reader.tab).send("Accessibility.getFullAXTree")
    names = {}
    for node in tree["nodes"]:
        is_focusable = any(one["name"] == "focusable" for one in node.get("properties", ()))
        if not node["ignored"] and (is_focusable or node["role"]["value"] in ("figure", "image", "SvgRoot")):
            names.setdefault(node["role"]["value"], []).append(node["name"]["value"].strip())
    assert {"textbox", "combobox", "button", "link", "figure"} <= names.keys()
    assert len(set(names["slider"])) == reader.tab.locator(".chart:visible").count() >= 6
    assert [role for role in names if not all(names[role])] == []


def test_a_month_chosen_in_one_stream_is_that_month_in_the_next(read, stores):
    reader = read(stores)
    reader.visit("#stream=store+2")
    reader.tab.click("#when summary")
    reader.after(reader.tab.locator('table[aria-label="Periods"] a').nth(2).click)
    for stream in "store 10", "Store 1":
        reader.after(lambda stream=stream: reader.tab.select_option("#stream", label=stream))
        assert reader.text("#showing") == f"Stream {stream}, 2023-03-01 to 2023-03-31"
        assert reader.audited().rounds == audit(stores, "2023-03", "2023-03", stream=stream).rounds


def test_the_menu_of_streams_is_in_order_and_an_address_that_cannot_be_followed_is_explained(read, stores):
    reader = read(stores)
    assert reader.text("#stream").splitlines() == ["All streams", "Store 1", "store 2", "store 10"]
    reader.visit("#stream=store+3&from=2023-02&to=2023-02")
    assert 'stream "store 3"' in reader.text("#message")
    assert reader.text("#showing") == "All streams, 2023-02-01 to 2023-02-28"
    reader.visit("#expert=nobody&from=soon")
    assert '"nobody"' in reader.text("#message") and '"soon"' in reader.text("#message")
    reader.after(lambda: reader.tab.select_option("#stream", label="store 2"))
    assert not reader.text("#message")


def test_a_worst_stretch_opens_with_the_expert_count_and_regret_of_its_row(read, tmp_path):
    # A visitor is exactly right, but in too few of a stretch's rounds to count as its best expert.
    outcomes, noise = np.random.default_rng(0).normal(size=(2, 60))
    table = pa.table(
        {"y": outcomes, "regular": noise, "visitor": np.where(np.arange(60) % 9, np.nan, outcomes)}
    )
    reader = read(log := make_log(tmp_path / "log.saol", table))
    rows = reader.rows("Worst stretches")
    assert any(row["Who did better"] == "visitor" and " of " in row["Rounds"] for row in rows)
    for place, row in enumerate(rows):
        reader.after(reader.tab.locator(f"{STRETCHES} a").nth(place).click)
        shared = row["Rounds"].split()
        assert f"{row['Who did better']} took part in {shared[0]} of the {shared[-1]} round" in reader.text(
            "#beside"
        )
        assert reader.tiles()["Regret"] == row["Regret"] and reader.audited().rounds < audit(log).rounds
        reader.after(reader.tab.go_back)


def test_the_worst_stretch_of_coverage_is_the_audits_and_a_month_shows_its_day(read, tmp_path):
    table = forecasts(2400, times=True)
    is_shock = np.arange(2400) // 24 == 31 + 29 + 15
    shocked = table["y"].to_numpy() + 60 * is_shock
    log = make_log(tmp_path / "log.saol", table.set_column(0, "y", [shocked]), quantiles=(0.05, 0.5, 0.95))
    reader, (worst,) = read(log), audit(log).quantiles.worst
    held = f"held {worst['coverage'] * worst['rounds']:.0f} of {worst['rounds']} outcomes"
    assert held in reader.text("#coverage") and "2024-03-16" in reader.text("#coverage a")
    reader.after(reader.tab.locator("#coverage a").click)
    found = reader.audited()
    assert (found.first, found.last) == (worst["first"], worst["last"])
    reader.type("2024-03", "2024-03")
    reader.tab.focus("#coverage-by-period input")
    for _ in range(15):
        reader.tab.keyboard.press("ArrowRight")
    assert reader.text("#coverage-by-period .tip").split() == ["2024-03-16", "90%", "interval", "0.0%"]
    reader.type("2024-01", "2024-01")
    assert held in reader.text("#coverage") and "outside this period" in reader.text("#coverage")


def test_each_stream_has_its_own_worst_stretch_of_coverage(read, stores):
    reader = read(stores)
    for stream in None, "Store 1", "store 2":
        reader.visit(f"#stream={stream}" if stream else "#")
        (worst,) = audit(stores, stream=stream).quantiles.worst
        reader.after(reader.tab.locator("#coverage a").click)
        found = reader.audited()
        assert (found.stream, found.first, found.last) == (worst["stream"], worst["first"], worst["last"])


def test_the_page_says_which_way_the_forecast_ran_and_who_leads_at_the_end(read, tmp_path):
    rounds = np.arange(300)
    early, late = np.where(rounds < 220, -1.0, 9.0), np.where(rounds < 220, -9.0, 1.0)
    table = pa.table({"y": np.sin(rounds), "early": np.sin(rounds) + early, "late": np.sin(rounds) + late})
    reader = read(make_log(tmp_path / "log.saol", table))
    assert reader.text("#gains figcaption").endswith("by 5 rounds") and len(reader.rows("Periods")) == 60
    assert re.match("On average, expert early .* At the end, .* late led", reader.text("#weights > p"))
    for ends, way in (("2", "4"), "low"), (("221", "222"), "high"):
        reader.type(*ends)
        assert (reader.audited().bias > 0) == (way == "high") and f"ran {way}" in reader.text(".tiles")


def test_any_period_is_judged_against_the_backtests_rivals_and_is_never_said_to_have_helped(read, tmp_path):
    # From March the outcome stands still. Combining still beats every expert, but only by following it.
    noise, days = np.random.default_rng(0).random((4, 121)), np.arange(121)
    outcomes = np.where(days < 60, 10 * noise[3], 0)
    experts = dict(zip("abc", outcomes + 3 + noise[:3], strict=True))
    table = pa.table({"time": np.datetime64("2024-01-01") + days, "y": outcomes, **experts})
    reader = read(make_log(tmp_path / "log.saol", table))
    rows = saol_es.backtest(table).scores_by("month")
    for month, kind in ("2024-02", "unclear"), ("2024-04", "not_helped"):
        reader.type(month, month)
        rmse = {row["name"]: row["rmse"] for row in rows if row["period"] == month}
        found = reader.audited()
        expected = [
            rmse[name] for name in ("combined", "average", "median", "last outcome", found.best_expert)
        ]
        assert reader.verdict() == (kind, approx(expected, rel=1e-3)) and found.skill > 0.5
        assert "helped" not in reader.text("main")
    assert reader.text(".answer") == "Not against repeating the newest known outcome:"
    reader.type("2024-01-01", "2024-01-01")
    assert reader.verdict()[0] == "nothing_learned"


def test_firefox_shows_what_chromium_does(read, hourly, tmp_path):
    reader = read(hourly, timezone="Europe/Berlin")
    texts = """[...document.querySelectorAll('section > p, .verdict, dd, td, figcaption')]
        .filter(part => part.checkVisibility()).map(part => part.textContent)"""
    with firefox(program("firefox-esr", "firefox"), tmp_path / "profile") as tab:
        tab.command(
            "browsingContext.navigate", url=f"{reader.path.as_uri()}#from=2024/02/01", wait="complete"
        )
        tab.wait_until(f"document.querySelector('{DRAWN}')")
        box = tab.evaluate(
            "(gains.scrollIntoView({block: 'center'}), gains.querySelector('.area').getBoundingClientRect())"
        )
        tab.drag(*((box["x"] + share * box["width"], box["y"] + 60) for share in (0.2, 0.5)))
        tab.wait_until(f"!showing.textContent.includes('02-01') && document.querySelector('{DRAWN}')")
        address, shown = tab.evaluate(f"[location.href, {texts}]")
    reader.after(lambda: reader.tab.goto(address))
    assert reader.tab.evaluate(texts) == shown and reader.audited().rounds < 30 * 24


def test_the_command_writes_the_page_that_python_returns(tmp_path):
    log = make_log(tmp_path / "log.saol", forecasts(90, streams=3))
    assert json.loads(saol("report", log, tmp_path / "out.html", "--json").stdout)["rounds"] == 90
    assert (tmp_path / "out.html").read_bytes() == report_page(log).encode()


def test_a_report_never_replaces_the_log_and_a_refusal_leaves_no_file(tmp_path, monkeypatch):
    log = make_log(tmp_path / "log", pa.table({"y": [np.nan], "A": [1.0]}))
    (tmp_path / "link.html").symlink_to(log)
    before, files = log.read_bytes(), set(tmp_path.glob("*.html*"))
    for out in log, tmp_path / "link.html":
        with pytest.raises(InputError, match="was left alone"):
            report(log, out)
    with pytest.raises(InputError, match="nothing to draw"):
        report(log, tmp_path / "out.html")
    page.chart_library.cache_clear()
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(InputError, match="needs plotly"):
        report(log, tmp_path / "out.html")
    assert log.read_bytes() == before and set(tmp_path.glob("*.html*")) == files


def test_a_panel_leads_with_its_scaled_score_and_ranks_its_series(read, tmp_path):
    table = forecasts(600, times=True, streams=3)
    log = tmp_path / "panel.saol"
    with saol_es.open(log) as ledger:
        ledger.ingest(table, series="stream")
    reader, found = read(log), audit(log, by="series")
    assert "scaled loss" in reader.text("p.verdict")
    assert reader.tiles()["Series won"] == f"{found.panel.won:.1%}"
    assert tuple(row["Series"] for row in reader.rows("Series")) == found.series["series"]
    reader = read(log, series=(name := found.series["series"][0]))
    assert reader.tiles()["Rounds"] == str(found.series["rounds"][0])
    assert f"--series={name}" in reader.text("#command")
