"""What a sweep prints holds together, and says no more than it needs to."""

import re

from rich.cells import cell_len

from gdexp.text import amount, number


def test_a_race_is_one_table_one_sentence_and_the_next_commands(project):
    said = project.run("-m", "optimizer.lr=0.1,0.15,0.01,0.3").out
    table, verdict, reason, commands = said.strip("\n").split("\n\n")
    (best,) = (row for row in project.results if row["best"] == "true")
    assert len(table.splitlines()) == 5
    assert verdict.startswith("η = 0.15 wins")
    assert verdict.count(". ") == verdict.count(".\n") == 0
    assert "above the stability limit" in reason
    # Another η has converged, so there is nothing to try.
    assert re.findall(r"(?m)^\w+:", commands) == ["Results:", "Next:"]
    assert commands.endswith(f"show {best['run_id'][:8]}")
    assert max(map(cell_len, said.removesuffix(commands + "\n").splitlines())) <= 80

    again = project.run("reproduce", str(project.folder)).out
    assert again.startswith("4 runs identical")
    assert len(again.splitlines()) == 1


def test_the_advice_in_words_is_that_of_the_command(project):
    said = project.run("-m", "optimizer=sgd", "optimizer.lr=0.01", "seed=range(4)")
    (worded,) = re.findall(r"raise optimizer.max_epochs to ([\d,]*\d)", said.text)
    assert re.search(r"Try: .*max_epochs=(\d+)", said.out)[1] == worded.replace(",", "")


def test_advice_names_no_method_that_is_already_in_the_race(project):
    words = "-m", "dataset.condition=1e9", "dataset.standardize=false", "optimizer.max_iter=20"
    assert "optimizer=newton" in project.run(*words, "optimizer=batch,momentum").text
    assert "optimizer=newton" not in project.run(*words, "optimizer=batch,newton").text


def test_a_run_that_holds_the_level_asked_for_gets_no_advice(project):
    words = "-m", "optimizer.lr=0.01,0.02", "optimizer.max_iter=300"
    assert "Try:" in project.run(*words, "report.accuracy=1e-8").out
    assert "Try:" not in project.run(*words, "report.accuracy=1e-2").out


def test_a_finding_is_not_printed_twice(project):
    assert project.run("-m", "optimizer.lr=0.1,0.01", "report.write=true").text.count(" wins") == 1


def test_an_analytic_run_has_no_column_of_epochs(project):
    assert "epochs" not in project.run("optimizer=analytic").out


def test_zero_has_no_sign():
    assert number(-0.0) == amount(-0.0) == "0"
