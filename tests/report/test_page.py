import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

from mindread import MindreadError
from mindread.report.page import Check, Highlight, Listing, Page, Panel
from mindread.report.style import new_figure, styled

HOSTILE = '<script>document.title = "run"</script><img src="missing.png">'


@styled
def bars(labels):
    figure = new_figure(8, 3)
    left, right = figure.subplots(1, 2)
    left.bar(labels, range(1, len(labels) + 1))
    left.set(title=labels[0], ylabel="trials")
    right.loglog([0.01, 100], [1, 3], label=labels[0])
    right.legend()
    return figure


def page_of(text):
    frame = pd.DataFrame({text: [text, "b"], "n": [1200, 3], "mean": [-0.12345, np.nan], "converged": [True, False]})
    return Page(
        title=text,
        answer=[text, text],
        highlights=[Highlight("0.76", text, text)] * 3,
        figures=[Panel(text, bars(["a", "b"]), text)],
        tables=[Listing(text, frame, text)],
        checks=[Check(text, np.True_, text), Check(text, np.False_, text), Check(text, None, text)],
        left_out={text: 3},
        methods=text,
        command=text,
        notice=text,
    )


def test_page_is_self_contained_and_text_stays_text(tmp_path, open_page):
    page_of(HOSTILE).save(tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    assert page.title() == page.inner_text("h1") == page.inner_text("pre") == HOSTILE
    assert page.locator("script").count() == 0
    assert page.locator("img").count() == 1
    assert page.locator("tbody tr").first.locator("td").all_inner_texts() == [HOSTILE, "1,200", "−0.123", "yes"]
    assert page.locator(".badge").all_inner_texts() == ["passed", "attention", "note"]
    assert "need attention" in page.inner_text("#answer")

    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{page_of(HOSTILE)._repr_html_()}", encoding="utf-8")
    assert open_page(tmp_path / "notebook.html").frame_locator("iframe").locator("h1").inner_text() == HOSTILE


def test_the_browser_check_can_fail(tmp_path, open_page):
    for html, problem in [('<link rel=stylesheet href="a.css">', "request"), ("<script>oops()</script>", "oops")]:
        (tmp_path / "bad.html").write_text(html)
        with pytest.raises(AssertionError, match=problem):
            open_page(tmp_path / "bad.html")


def test_labels_with_dollars_stay_text_when_the_user_saves_the_figure_later():
    labels = [r"$\nonsense$", "$5 or $10", r"$\worse{$"]
    figure = bars(labels)
    figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == labels
    assert "0.01" in [label.get_text() for label in figure.axes[1].get_xticklabels()]


def test_the_users_settings_neither_change_nor_matter():
    plain = bars(["a"])._repr_png_()
    with mpl.rc_context({"axes.facecolor": "black", "font.size": 30}):
        before = dict(dict.items(mpl.rcParams))
        assert bars(["a"])._repr_png_() == plain
        assert dict(dict.items(mpl.rcParams)) == before


def test_saving_replaces_only_an_earlier_report(tmp_path):
    path, first, second = tmp_path / "report.html", Page("First", []), Page("Second", [])
    path.write_text(first.html, encoding="utf-8")  # with no seal
    for page in (second, first):
        page.save(path)
        assert path.read_text(encoding="utf-8").startswith(page.html)
    for content in (b"<p>My notes</p>", path.read_bytes().replace(b"First", b"Edited")):
        path.write_bytes(content)
        with pytest.raises(MindreadError, match="never overwritten"):
            second.save(path)
        assert path.read_bytes() == content
    for name in ("report.pdf", "report.docx", "model.nc", "people.csv"):
        with pytest.raises(MindreadError, match=r"End the name with \.html"):
            second.save(tmp_path / name)
    assert list(tmp_path.iterdir()) == [path]
