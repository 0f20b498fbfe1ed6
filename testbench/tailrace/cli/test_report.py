from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.graph.area import datapath_area
from tailrace.report.datapaths import drawings

SOURCE = """def f(x, y):
    product = x * y  # </code><script>alert("&")</script>
    return product + x
"""


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_keeps_the_source_as_text(tailrace):
    Path("<b>.py").write_text(SOURCE)
    assert tailrace("report <b>.py:f --format e5m6 --json").json["file"] == "tailrace_f.html"
    page = Page(Path("tailrace_f.html").read_text(encoding="utf-8"))
    assert {"rect", "polyline"} <= page.tags and not {"script", "b", "link", "img"} & page.tags
    assert not {"src", "href"} & page.attributes
    assert "<b>.py:2" in page.text and '</code><script>alert("&")</script>' in page.text


def test_each_line_has_its_own_area():
    def f(x, y):
        product = x * y
        return np.sqrt(product)

    (drawing,) = drawings(pipe := tr.compile(f, format="e8m17"))
    lines = {line.text: line.area for line in drawing.lines}
    assert lines["product = x * y"].dsps == 1 and lines["return np.sqrt(product)"].luts > lines[""].luts
    assert sum(area.luts for area in lines.values()) == pytest.approx(datapath_area(pipe.staging).luts)
    assert len(drawing.registers) == pipe.latency and drawing.registers[-1] == 26


def test_a_patterns_pipelines_are_counted_through_its_shared_modules():
    def term(target, source):
        return target.x * source.x

    lane, *_ = drawings(tr.all_pairs(term, shapes={"x": ()}, format="e5m6", lanes=3))
    assert lane.copies == 3
    assert "return target.x * source.x" in [line.text for line in lane.lines if line.place]


def test_a_notebook_shows_a_summary():
    pipe = tr.compile(lambda x, *, k: k * x, format="e5m6")
    pipe.name = "<i>"
    page = Page(pipe._repr_html_())
    assert "Pipeline <i>" in page.text and "k: e5m6" in page.text and f"{pipe.latency} cycles" in page.text


@pytest.mark.slow
def test_a_routed_page_has_the_critical_path(tailrace):
    assert not tailrace("report add --format e5m6 --part ecp5-85k --route -o page.html").status
    assert "ns  logic routing" in Path("page.html").read_text(encoding="utf-8")
