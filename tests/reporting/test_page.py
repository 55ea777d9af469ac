"""report.html in a real browser."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.reporting.page import load_template
from harness.reporting.tables import Cell, ReportTable
from harness.reporting.write import report
from tests.reporting.hostile import GROUP, LONG_TITLE, NAME, TEXTS
from tests.support.programs import require_program


@pytest.fixture(scope="module")
def browser():
    path = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, run):
    """Fails on any error, breach of the page's policy or request for another file."""
    page, trouble, url = browser.new_page(), [], (run.path / "report.html").as_uri()
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url == url or trouble.append(request.url))
    page.goto(url)
    yield page
    page.close()
    assert trouble == []


def column(page, number):
    return page.locator(f"#table .query td:nth-child({number})").all_text_contents()


def test_the_top_gives_the_verdict_and_what_it_rests_on(page, run):
    top = page.inner_text("header")
    assert page.inner_text("h1") == "Adopt the tuned settings"
    assert run.reason in top and "linear gain" in top and "model-labelled" in top
    assert f"{run.summary.held_out['baseline']:.3f} → {run.summary.held_out['tuned']:.3f}" in top
    assert "(recommended)" in page.inner_text("#settings")
    assert "offline results on these judgments" in page.inner_text("footer")


def test_the_settings_are_ready_to_copy(page, run):
    page.click("text=Copy the tuned settings")
    button = page.locator(".files[open] .copy").first
    page.clock.install()
    button.click()
    expect(button).not_to_have_text("Copy")
    page.clock.fast_forward(2500)
    assert button.text_content() == "Copy"
    assert json.loads(page.evaluate("getSelection().toString()")) == run.search_template("tuned")


def test_the_command_to_deploy_is_ready_to_copy(page):
    page.click("#deploy .command .copy")
    assert page.evaluate("getSelection().toString()") == "bm25-harness export . --format search-template"


def test_each_field_has_its_heat_map_and_curves(page):
    assert sorted(page.locator(".maps figcaption").all_text_contents()) == ["lead", "text"]
    assert page.locator(".maps .mark.baseline").count() == page.locator(".maps .mark.tuned").count() == 2
    assert page.locator(".maps .noise").count() == 2 and "within noise" in page.inner_text("#why")
    assert page.locator(".curves .line").count() == 2 * 2 * 3
    assert page.locator(".curves path.documents").count() == 2


def test_the_worst_losses_come_first_and_one_click_gives_the_best_wins(page):
    assert column(page, 6)[:2] == ["-1.000", "-0.369"]
    page.click("[data-sort=change]")
    assert set(column(page, 6)) == {"+0.369"}
    page.click("[data-sort=text]")
    assert column(page, 1) == sorted(column(page, 1))


def test_paging_reaches_every_query(page, run):
    seen = column(page, 1)
    while page.is_enabled("#next"):
        page.click("#next")
        expect(page.locator("#table .query").first).to_be_in_viewport()
        seen += column(page, 1)
    assert sorted(seen) == sorted(labelled.query.text for labelled in run.queries)


def test_filters_combine(page, run):
    page.select_option("#outcome", label="Worse")
    assert len(column(page, 1)) == 3
    page.select_option("#group", label=GROUP)
    assert [text.endswith(TEXTS[2]) for text in column(page, 1)] == [True]
    page.fill("#find", "<B>")
    assert page.inner_text("#count") == "No query matches"
    page.select_option("#group", "")
    assert [text.endswith(TEXTS[1]) for text in column(page, 1)] == [True]
    page.fill("#find", "")
    page.select_option("#outcome", "")
    page.select_option("#split", label="Validation")
    assert page.inner_text("#count").endswith(f"of {len(run.result['split']['validation'])}")


def test_a_query_opens_to_both_rankings_with_titles_and_grades(page):
    page.fill("#find", "<b>")
    page.click("#table .query button")
    before, after = (column.locator(".hit").all_text_contents() for column in page.locator(".ranking").all())
    title = "</script><img src=x> 1-"
    assert before == [f"1{title}1id d1-1grade 1", f"2{title}0id d1-0grade 0"]
    assert after == [f"1{title}0id d1-0was 2grade 0", f"2{title}1id d1-1was 1grade 1"]
    page.click("#table .query button")
    assert page.locator(".ranking").count() == 0


def test_a_relevant_document_that_dropped_out_is_marked_with_its_id_and_whole_title(page):
    page.locator("#table .query button").first.click()
    assert "1 relevant document dropped out" in page.inner_text(".rankings")
    assert page.locator(".hit.dropped.relevant").all_text_contents() == [f"1{LONG_TITLE}id d7-0dropped outgrade 1"]


def test_the_filter_takes_words_in_any_order_and_spelling(page):
    for typed in ["men's", "MENS", "cafe men`s", "wifi", "wi fi", "wi–fi", '"café"', " c#  q5 "]:
        page.fill("#find", typed)
        assert [text.endswith("Men’s café Wi-Fi c#") for text in column(page, 1)] == [True], typed
    page.fill("#find", "men's bold")
    assert column(page, 1) == []


def test_back_shows_the_table_that_the_controls_describe(page):
    page.select_option("#outcome", label="Worse")
    page.select_option("#group", label=GROUP)
    page.fill("#find", "img")
    shown = column(page, 1)
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#find")).to_have_value("img")
    expect(page.locator("#count")).to_have_text("1 to 1 of 1")
    assert column(page, 1) == shown


def test_a_tiny_change_of_a_query_does_not_read_as_zero(page):
    assert page.evaluate("[-0.00023, 0.000001, 0, -0.0126].map(signed)") == ["-0.0002", "+0.000001", "0.000", "-0.013"]


def test_the_legend_explains_every_shade(page):
    def shades(selector):
        return set(page.locator(selector).evaluate_all("all => all.map(each => getComputedStyle(each).fill)"))

    assert len(shades(".shades rect")) == page.locator(".shades text").count() == 8
    assert shades(".heat rect") <= shades(".shades rect")


def test_an_example_of_a_finding_leads_to_its_query(page):
    page.fill("#find", "nothing has this")
    page.locator(".finding", has_text="share no term").locator("button").first.click()
    assert "shares no term with the querygrade 2" in page.text_content(".rankings")


def test_users_text_stays_text(page):
    for opener in page.locator("#table .query button").all()[:2]:
        opener.click()
    assert page.title().startswith(NAME)
    assert GROUP in page.text_content("#quality")
    assert page.locator("img, u, #table b, header i").count() == 0
    assert page.locator("script").count() == 2


def clipped(page, widths=(320, 360, 390, 430, 641, 761)):
    """Each text that is cut off or spills, and each number that is split over lines, with everything unfolded."""
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.locator("#table .query button").first.click()
    found = []
    for width in widths:
        page.set_viewport_size({"width": width, "height": 700})
        found += [f"{width}: {fault}" for fault in page.evaluate(Path(__file__).with_name("clipped.js").read_text())]
    return found


def test_nothing_is_clipped_on_a_narrow_screen(page):
    assert clipped(page) == []


def test_nothing_is_clipped_in_a_stored_run_or_in_a_table_of_any_shape(browser, tmp_path):
    path = report(Path(__file__).parents[1] / "runs/format-1", out=tmp_path)
    draw = load_template().environment.get_template("parts.html").module.table
    texts = ["product_description.unstemmed_bigrams", "-0.0145 to +0.0446", "1,234/1,234/1,234", "1,204.5 ms"]
    row = [Cell(text) for text in texts + texts[1:]]
    drawn = "".join(draw(ReportTable(["Held-out gain"] * count, [row[:count]])) for count in range(2, 8))
    page = browser.new_page()
    page.goto(path.as_uri())
    page.evaluate("html => document.querySelector('main').insertAdjacentHTML('beforeend', html)", drawn)
    assert clipped(page) == []
    page.evaluate("document.querySelectorAll('.stacks').forEach(each => each.classList.remove('stacks'))")
    assert any("+0.0446" in fault for fault in clipped(page, [390]))


def test_print_drops_the_controls_and_keeps_the_figures(page):
    page.emulate_media(media="print")
    assert not page.is_visible("#find") and not page.is_visible("nav")
    assert page.is_visible("#table") and page.locator(".heat").first.is_visible()


def test_print_gives_both_ends_of_the_table_and_names_the_filter(page):
    page.evaluate("addEventListener('beforeprint', () => window.printed = document.getElementById('table').innerText)")
    page.pdf()
    assert "30 more" in page.evaluate("printed") and page.evaluate("printed").count("+0.") >= 25
    assert len(column(page, 1)) == 25

    page.select_option("#outcome", label="Worse")
    page.fill("#find", "<b>")
    page.emulate_media(media="print")
    assert page.inner_text("#selection") == "Filtered by “<b>”; outcome: Worse (0 better, 1 worse, 0 unchanged)."
