"""The benchmarks write their own page."""

import shlex

from run import FOLDER, PAGE, sections_of, with_results

TWO = "Above\n<!-- a: a.py -->\nold\n<!-- end -->\nBetween\n<!-- b: b.py 1 -->\n<!-- end -->\n"


def test_a_section_is_replaced_alone():
    table = "| x |\n|---|\n| \\1 |"
    assert with_results(TWO, "a", f"\n{table}\n") == TWO.replace("old", f"\n{table}\n")
    assert with_results(TWO, "b", "1 s\n") == TWO.replace("1 -->\n", "1 -->\n\n```text\n1 s\n```\n\n")


def test_each_section_has_its_own_name_its_end_and_its_script():
    page = PAGE.read_text("utf-8")
    sections = sections_of(page)
    assert 2 * len(sections) == 2 * page.count("<!-- end -->") == page.count("<!--") > 0
    assert all((FOLDER / shlex.split(command)[0]).exists() for command in sections.values())
