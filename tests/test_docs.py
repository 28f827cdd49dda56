"""The docs' files are written, and their `sh` and `python` blocks are run, in order."""

import re
import shlex

import pytest

from tests.support import CHECKOUT, read_csv

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def follow(project, page):
    """The rows of each sweep on the page."""
    sweeps = []
    for language, title, content in BLOCK.findall((CHECKOUT / page).read_text("utf-8")):
        if title:
            project.write(title, content)
        elif language == "python":
            exec(content, {})
        elif language == "sh":
            for line in content.splitlines():
                words = shlex.split(
                    line.replace("RUN_ID", sweeps[0][0]["run_id"] if sweeps else "")
                )
                assert words[0] == "gdexp"
                if "Results:" in project.run(*words[1:]).out:
                    sweeps.append(project.results)
    return sweeps


def statuses(rows):
    return [row["status"] for row in rows]


def test_the_tutorial(project):
    sweeps = follow(project, "docs/tutorial.md")
    assert statuses(sweeps[1]) == ["max_iter", "converged", "converged", "diverged"]
    assert any(row["reused"] == "true" for row in sweeps[2])
    assert all(
        250 < float(row["prediction"]) < 410 for row in read_csv(project.root / "predictions.csv")
    )


def test_the_plugins(project):
    optimizers, (mine, svrg), objectives, study = follow(project, "docs/extending.md")
    assert statuses(optimizers + objectives) == ["converged"] * 7
    assert len((project.root / "trial_search.py").read_text().splitlines()) < 30
    assert len(study) == 9
    assert statuses([mine, svrg]) == ["converged"] * 2
    assert float(mine["epochs_to_99.99"]) == float(svrg["epochs_to_99.99"])


def test_the_readme_and_the_python_example(project):
    assert [len(rows) for rows in follow(project, "README.md")] == [1, 9, 8]
    follow(project, "docs/reference.md")
    assert statuses(project.results) == ["converged"] * 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
