import re

import numpy as np
import polars as pl
import pytest

from archivesift.intervals import bootstrap_interval, compute_wilson_interval
from archivesift.reports import charts
from archivesift.reports.report import Report

MARKUP = "<script>x</script> | ![a](b) $\\frac$"


@pytest.fixture(scope="module")
def report():
    figure = charts.draw_line_chart({MARKUP: ([0, 1], [0, 1])}, x_label="x", y_label="y")
    table = pl.DataFrame({"uri_r": [MARKUP], "share": [0.12345], "count": [12000]})
    return Report(MARKUP).add_text(f"{MARKUP} `a <b>`").add_table(table, MARKUP).add_chart(figure, MARKUP)


def test_text_stays_text_in_html(report):
    page = report.to_html()
    assert "<script>" not in page
    assert "<code>a &lt;b&gt;</code>" in page
    assert 'src="data:image/png;base64,' in page


def test_text_stays_text_in_markdown(report):
    lines = report.to_markdown(has_charts=False).splitlines()
    assert not any("<" in line or "![" in line for line in lines)
    assert lines[-3] == "| uri_r | share | count |"
    assert lines[-1].replace("\\|", "").count("|") == 4
    assert lines[-1].endswith("| 0.123 | 12,000 |")


def test_wilson_matches_a_worked_example():
    assert compute_wilson_interval(8, 10) == pytest.approx((0.8, 0.490, 0.943), abs=0.001)


def test_correlated_rows_widen_the_interval():
    values = np.repeat(np.random.default_rng(0).random(20), 25)

    def measure_width(groups):
        interval = bootstrap_interval(lambda weights: np.average(values, weights=weights), groups)
        return interval.high - interval.low

    assert measure_width(np.arange(500) // 25) > 3 * measure_width(np.arange(500))


def test_the_contents_list_the_main_sections_and_link_to_them():
    report = (
        Report("Study").add_contents().add_heading("Costs & <b>").add_heading("Detail", level=3).add_heading("Data")
    )
    assert "\n\n- Costs &amp; &lt;b>\n- Data\n\n" in report.to_markdown()
    links = re.findall(r'href="#(.*?)">(.*?)<', report.to_html())
    assert len(links) == 2 and links == re.findall(r'<h2 id="(.*?)">(.*?)<', report.to_html())
