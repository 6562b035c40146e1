"""The table writer, and what it publishes."""

from bench import BenchError
from bench.harness.report import DETAILS, Report, judged


def test_row_that_fails_does_not_stop_the_others(capsys):
    def failing():
        yield {"Time": "1"}
        raise BenchError("they differ")

    report = Report()
    report.table({"Row": 8, "Time": 5}, [("a", failing()), ("b", [{"Time": "2"}, {"Time": "3"}])])
    assert report.failed == {"a": "they differ"}
    assert capsys.readouterr().out.strip().splitlines() == [
        "| Row      |  Time |",
        "| ---      |   --: |",
        "| a        |     1 |",
        "| a FAILED |       |",
        "| b        |     2 |",
        "|          |     3 |",
        "",
        "a FAILED: they differ",
    ]


def test_publishing_replaces_or_adds_sections_and_leaves_the_details_out(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Page\n\n## A\n\nold\n\n### Part\n\nold\n\n## AB\n\nkept\n")
    report = Report()
    report.section("A", page)
    report.table({"Row": 9, DETAILS: 0}, [("x", [{DETAILS: "noise"}])])
    report.section("C", page)
    report.text("new")
    report.publish()
    table = "| Row |\n| --- |\n| x |"
    assert page.read_text() == f"# Page\n\n## A\n\n{table}\n\n## AB\n\nkept\n\n## C\n\nnew\n"


def test_ratio_is_bold_below_its_target_or_else_below_1():
    cells = [judged(1.05, 1.1), judged(0.95, 0.9), judged(0.95), judged(1.0)]
    assert cells == ["**1.05×, missed**", "0.95×", "**0.95×**", "1.00×"]
