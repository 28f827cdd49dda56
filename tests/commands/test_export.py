"""Exporting, listing and joining sweeps."""

import getpass
import json
import shutil
import subprocess
import sys

import pytest

from gdexp.views.files.latex import escaped
from tests.support import CHECKOUT, TABLE_A, read_csv

ON_A = "-m", "dataset=file", "dataset.path=a.csv"


def test_an_export_keeps_names_as_text_and_the_author_out(project):
    project.write(name := "=50%_$x$ 房价.csv", TABLE_A)
    project.write("b.csv", TABLE_A)
    project.run("-m", "dataset=file", f"dataset.path='{name}',b.csv", "optimizer.lr=0.1,0.5")
    project.run("export", "-o", "out")
    out = project.root / "out"
    assert r"\textbf{path==50\%\_\$x\$ 房价.csv}" in (out / "summary.tex").read_text("utf-8")
    assert {"1_cost_of_lr.pdf", "2_gap_passes.svg"} <= {file.name for file in out.iterdir()}
    first = project.results[0]
    points = [row for row in read_csv(out / "curves.csv") if row["run_id"] == first["run_id"]]
    assert len(points) == int(first["iterations"]) + 1
    assert float(points[0]["loss"]) == pytest.approx(4.92)  # half the variance of y
    manifest = (out / "sweep.json").read_text("utf-8")
    assert str(project.root) not in manifest
    assert f'"{getpass.getuser()}"' not in manifest


def test_latex_takes_nothing_for_a_command():
    assert escaped(r"[*\input{a}~^--") == (
        r"{[}{*}\textbackslash{}input\{a\}\textasciitilde{}\textasciicircum{}-{}-"
    )


def test_an_export_replaces_only_an_export(project):
    project.write("a.csv", TABLE_A)
    project.run(*ON_A, "optimizer.lr=0.1,0.5")
    mine = project.write("out/summary.tex", "mine")
    assert "would replace summary.tex" in project.run("export", "-o", "out", status=1).err
    assert [file.name for file in mine.parent.iterdir()] == ["summary.tex"]
    mine = mine.rename(mine.with_name("main.tex"))
    project.run("export", "-o", "out")

    manifest = json.loads((file := project.root / "out/sweep.json").read_text("utf-8"))
    file.write_text(json.dumps(manifest | {"files": [*manifest["files"], "../a.csv"]}))
    project.run(*ON_A, "optimizer=cg")
    project.run("export", "-o", "out")
    assert mine.exists()
    assert (project.root / "a.csv").exists()
    assert not (project.root / "out/cost_of_lr.pdf").exists()
    assert len(list(project.root.glob("out/runs/*"))) == 1
    assert "holds an export" in project.run(*ON_A, "hydra.sweep.dir=out", status=1).err
    assert "is an export" in project.run("ui", "out", status=1).err
    assert "gdexp export" in project.run("report", "-o", "fig.pdf", status=1).err


def test_an_export_finds_data_whose_path_is_gone(project):
    project.run("dataset=file", f"dataset.path={project.write('far/a.csv', TABLE_A)}")
    project.run("export", "-o", "out")
    shutil.move(project.root / "far/a.csv", project.root)
    shutil.rmtree(project.root / "outputs")
    assert "identical: θ" in project.run("reproduce", "out").text
    project.run("report", "out")
    assert "<h3>The fit</h3>" in (project.root / "out/with_data/report.html").read_text("utf-8")
    assert not (project.root / "out/report.html").exists()
    project.write("a.csv", TABLE_A + "6,1\n")
    assert "Changed since: the data" in project.run("reproduce", "out", status=1).text


def test_sweeps_are_listed_and_joined(project):
    assert "No sweep" in project.run("list").out
    project.write("a.csv", TABLE_A)
    project.run(*ON_A, "optimizer.lr=0.1,0.5")
    first = str(project.folder)
    project.run(*ON_A, "optimizer=batch,cg", "optimizer.lr=0.5", "hydra.sweep.dir=elsewhere")
    lines = project.run("list").out.splitlines()
    assert lines[1:3] == [
        "  gdexp -m dataset=file dataset.path=a.csv optimizer.lr=0.1,0.5",
        "  2 runs; best: lr=0.5 (converged), loss 0.08",
    ]
    assert lines[3].endswith("elsewhere")

    assert "cg wins" in project.run("report", first, "elsewhere").text
    project.run("export", first, "elsewhere", "-o", "both")
    names = [row["name"] for row in read_csv(project.root / "both/results.csv")]
    assert names == ["batch lr=0.1", "batch lr=0.5", "cg"]

    project.write("a.csv", TABLE_A + "6,1\n")
    project.run(*ON_A, "optimizer=newton")
    assert "different data" in project.run("report", first, str(project.folder), status=1).err


def test_several_studies_each_get_a_sweep(project):
    words = "-m", "experiment=overshoot,tolerance", "dataset=diabetes", "hydra.sweep.dir=both"
    assert "experiment=tolerance" in project.run(*words).out
    runs = [len(read_csv(file)) for file in sorted(project.root.glob("both/*/results.csv"))]
    assert runs == [3, 8]
    assert "Unknown experiment" in project.run("-m", "experiment=overshoot,no", status=1).err


def test_a_sweep_of_a_newer_format_is_not_called_damaged(project):
    project.write("later/sweep.json", '{"format": 99}')
    assert "newer format 99. Upgrade gdexp" in project.run("report", "later", status=1).err


def test_everyday_commands_do_without_the_slowest_imports(project):
    """Each of these libraries takes a fifth as long to load as such a command, or more."""
    sweep = ["-m", "optimizer.lr=0.1,0.01"]
    project.run(*sweep)
    code = f"import sys; sys.path.insert(0, {str(CHECKOUT)!r}); from gdexp.cli import main;"
    code += f"assert not any(map(main, [{sweep}, ['report'], ['export', '-o', 'out']]));"
    code += "loaded = {'mlflow', 'pandas', 'pyarrow', 'scipy.linalg', 'numba'} & set(sys.modules);"
    code += "assert not loaded, loaded"
    subprocess.run([sys.executable, "-c", code], cwd=project.root, check=True)
    assert [row["reused"] for row in project.results] == ["true", "true"]


def test_chosen_figures_and_labels_survive_joining_and_the_loss_of_the_data(project):
    project.write("a.csv", TABLE_A)
    project.run(*ON_A, "optimizer=batch,cg", "report.figures=[fit,gap_passes]")
    first = str(project.folder)
    (project.root / "a.csv").rename(project.root / "gone.csv")
    project.run("report", "report.labels.cg=Hestenes et al. 1952")
    page = (project.folder / "report.html").read_text("utf-8")
    assert "Hestenes et al. 1952" in page.split("<h1>")[1].split("</h1>")[0]
    assert "no figure fit" in project.run("report", "report.figures=fit", status=1).err

    (project.root / "gone.csv").rename(project.root / "a.csv")
    project.run(*ON_A, "optimizer=momentum", "+report.labels.momentum=batch")
    for folders in (first, str(project.folder)), (str(project.folder), first):
        assert "the same label" in project.run("report", *folders, status=1).err


@pytest.mark.parametrize(
    ("words", "claim"),
    [
        ("optimizer=cg,newton", "After one epoch"),  # Neither has finished a step by then.
        ("objective=parabola optimizer.lr=0.1,0.3 optimizer.max_iter=0", "descends smoothly"),
    ],
)
def test_the_report_tells_of_no_step_that_was_not_taken(project, words, claim):
    project.run("-m", *words.split(), "report.write=true")
    assert claim not in (project.folder / "report.html").read_text("utf-8")
