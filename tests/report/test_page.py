from html.parser import HTMLParser

import fewlabel
from support.tables import two_groups

MARKUP = "</title><script>alert(1)</script><img src=x>"


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(content)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, text):
        self.text += text


def test_the_page_has_its_plots_loads_nothing_and_keeps_users_text_as_text(tmp_path):
    columns = two_groups() | {"kind": [MARKUP, None] * 10 + ["b", None] * 10, MARKUP: [None] * 40}
    fewlabel.label(columns, label="kind", out=tmp_path)
    page = Page((tmp_path / "report.html").read_text())
    assert MARKUP in page.text
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}
    for section in ("How far to trust", "Map", "Predicted shares", "Confusions", "Time by job"):
        assert section in page.text
