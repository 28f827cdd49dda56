"""Cells reach the screen and no file. Every cell that a message quotes here holds the sentinel."""

import gzip

import gdexp
from tests.support import TABLE_A

SENTINEL, DIGITS = "qzx", "987,123"
BODY = "a,1,3\nb,2,5\na,3,8\nb,4,9\na,5,12\nb,7,13\n"
# For each file, what the screen says of it and what its record says.
FITTED = {
    "units": (f"name,age,salary\nqzx-017,qzx,qzx\n{BODY}", "qzx-017", "under the header: row 2."),
    "title": (f"Salaries at qzx\nname,age,salary\n{BODY}", "at qzx", "1 line above the table."),
    "total": (f"name,age,salary\n{BODY}Total (qzx),22,50\n", "Total (qzx)", "or notes: row 8."),
    "note": (f"name,age,salary\n{BODY}Ask qzx,,\n", "Ask qzx", "or notes: row 8."),
    "spelling": ("c,y\nQZX,1\nQZX,2\nqzx,3\nb,4\nb,6\n", "'qzx' in c", "of c, first in row 4."),
    "grouped": (f'x,y\n"{DIGITS}",3\n2,5\n3,8\n', DIGITS, "though row 2 allows either"),
}
FAILED = {
    "stray": (f"{TABLE_A}qzx1,4\n", "na_values=[qzx1]", "row 7: the cell is not a number"),
    "unit": (f"{TABLE_A}14qzx,4\n", "'14qzx'", "column x, row 7"),
    "marks": (f"{TABLE_A}a\ufdd1\ufdd2qzx2,4\n", "qzx2", "column x, row 7"),
    "long": (f"{TABLE_A}qzx3,4,5\n", "qzx3, 4, 5", "Row 7 of long has 3 cells"),
    "header": ("qzx4,2,5\n1,2,3\n2,7,1\n", "qzx4, 2, 5", "Row 1 of header could be"),
    "libsvm": ("1 1:2\n2 1:qzx5\n", "'1:qzx5'", "Line 2 of libsvm has an entry"),
    "packed": (gzip.compress(TABLE_A.encode())[:20], "Cannot read packed", "Cannot read packed"),
}
CLASSES = {
    "good": ("x,y\n1,a\n2,b\n3,a\n4,b\n", "of class b", "of class b"),
    "one": ("x,y\n1,qzx6\n2,qzx6\n", "only qzx6", "has only one"),
    "once": ("x,y\n1,a\n2,a\n3,b\n4,b\n5,qzx7\n", "once: qzx7", "labels that occur once."),
    "many": ("x,y\n1,qzx8\n2,b\n3,c\n4,d\n", "qzx8)", "4 values in 4 rows, too many"),
    "gaps": ("x,y\n1,qzx9\n2,qzx9\n,a\n,a\n,b\n", "only qzx9", "Left out 3 rows"),
}
PLUGIN = """
from dataclasses import dataclass

@dataclass
class Fussy:
    def step(self, theta, objective):
        raise ValueError("I dislike " + "xzq"[::-1])
"""


def sweep(project, files, *words):
    for name, (content, _, _) in files.items():
        project.write(name, content)
    said = project.run("-m", "dataset=file", f"dataset.path={','.join(files)}", *words, status=1)
    reasons = {row["dataset.path"]: row["reason"] for row in project.results}
    for row in project.results:
        if row["run_id"]:
            reasons[row["dataset.path"]] = project.artifact(row, "theta.json").read_text("utf-8")
    for name, (_, shown, recorded) in files.items():
        assert shown in said.text
        assert recorded in reasons[name]
    assert not set(said.text) & set("\ufdd0\ufdd1\ufdd2")


def test_cells_are_shown_on_the_screen_and_written_nowhere(project):
    sweep(project, FITTED | FAILED, "optimizer=analytic")
    project.run("report")
    project.run("export", "-o", "paper")
    sweep(project, CLASSES, "objective=logistic")

    project.write("fussy.py", PLUGIN)
    project.write("conf/optimizer/fussy.yaml", "_target_: fussy.Fussy\n")
    words = "dataset=file", "dataset.path=units"
    said = project.run(*words, "--config-dir", "conf", "optimizer=fussy", status=1)
    assert "ValueError: I dislike qzx" in said.text
    assert project.results[0]["reason"].startswith("ValueError (")

    # A reused run has only its record, and a new one beside it does not double the notice.
    assert "header: row 2." in project.run(*words, "optimizer=analytic").text
    said = project.run("-m", *words, "optimizer=analytic,newton")
    assert (said.text.count("row of units"), said.text.count("qzx-017")) == (1, 1)
    table = gdexp.sweep("dataset=file", "dataset.path=units,stray", "optimizer=analytic")
    assert "'qzx1' is not a number" in table["reason"][1]

    project.write("units", FAILED["stray"][0])
    assert "'qzx1' is not" in project.run("reproduce", table["run_id"][0], status=1).text

    paths = (path for name in ("outputs", "paper") for path in (project.root / name).rglob("*"))
    written = [path for path in paths if path.is_file()]
    kinds = {"mlflow.db", "theta.json", "results.csv", "sweep.json", "report.html", "summary.csv"}
    assert kinds <= {file.name for file in written}
    for file in written:
        content = file.read_bytes()
        for secret in (SENTINEL, DIGITS, "\ufdd0"):
            assert secret.encode() not in content, file
