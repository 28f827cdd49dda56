import pytest

from tests.support import TABLE_A, read_csv

# price = 1 + 2·size + size² + 10 in 上海
HOUSES = "城市,size,price\n" + "".join(
    f"{city},{size},{1 + 2 * size + size**2 + 10 * (city == '上海')}\n"
    for city in ("上海", "北京")
    for size in (2, 5, 3, 7)
)


def test_the_runs_own_preparation_is_applied_to_new_rows(project):
    training = project.write("房价.csv", HOUSES)
    said = project.run(
        "dataset=file", "dataset.path=房价.csv", "dataset.degree=2", "optimizer=analytic"
    )
    prefix = project.results[0]["run_id"][:8]
    assert f"predict {prefix} 房价.csv" in said.out
    training.unlink()

    rows = "id;Size;note;城市\n007;1,5;=1+1;上海\n110101199003074514;4;@x;北京\n"
    rows += "3;;-a;上海\n4;1;;广州\n合计;6,5;;\n"
    project.write("new.csv", rows.encode("gbk"))
    said = project.run("predict", prefix, "new.csv", "-o", "out.csv")
    written = read_csv(project.root / "out.csv")
    assert [float(row["prediction"]) for row in written[:2]] == pytest.approx([16.25, 25])
    assert [row["prediction"] for row in written[2:]] == ["", "", ""]
    assert [row["id"] for row in written[:2]] == ["007", "110101199003074514"]
    assert [row["note"] for row in written[:3]] == ["'=1+1", "'@x", "'-a"]
    assert (project.root / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert "1 row with a missing value" in said.err
    assert "1 row with an unknown level (城市=广州)" in said.err

    project.write("short.csv", "size\n3\n")
    assert "lacks the column 城市" in project.run("predict", prefix, "short.csv", status=1).err
    assert "overwrite" in project.run("predict", prefix, "new.csv", "-o", "new.csv", status=1).err
    assert "No run id starts" in project.run("predict", "0" * 20, "new.csv", status=1).err
    assert "is no run id" in project.run("predict", "*", "new.csv", status=1).err


def test_a_gap_in_a_single_column_keeps_its_row(project):
    project.write("a.csv", TABLE_A)
    project.write("new.csv", "x\n6\n\n7\n")
    project.run("-m", "dataset=file", "dataset.path=a.csv", "optimizer.lr=1,3")
    good, diverged = (row["run_id"] for row in project.results)
    predictions = [
        line.split(",")[1] for line in project.run("predict", good, "new.csv").out.splitlines()[1:]
    ]
    assert (float(predictions[0]), predictions[1], float(predictions[2])) == (
        pytest.approx(14),
        "",
        pytest.approx(16.2),
    )
    assert "diverged" in project.run("predict", diverged, "new.csv", status=1).err


def test_an_ambiguous_prefix_is_refused(project):
    project.write("new.csv", "x\n1\n")
    project.run("-m", "objective=parabola", "optimizer.lr=geomspace(0.1,0.4,17)")
    digits = [row["run_id"][0] for row in project.results]  # Of 17 hex digits, two are equal.
    assert (
        "Several run ids"
        in project.run("predict", max(digits, key=digits.count), "new.csv", status=1).err
    )


def test_classes_come_with_probabilities_and_sparse_files_may_omit_columns(project):
    lines = [
        f"{label} 1:{x} 3:{x * x % 7}"
        for x, label in zip(range(1, 9), [-1, -1, 1, -1, 1, -1, 1, 1], strict=True)
    ]
    project.write("train.svm", "\n".join(lines))
    project.write("new.svm", "0 1:-50\n0 1:50\n")
    project.run("dataset=file", "dataset.path=train.svm", "objective=logistic", "objective.l2=0.1")
    project.run("predict", project.results[0]["run_id"], "new.svm", "-o", "out.csv")
    low, high = read_csv(project.root / "out.csv")
    assert (low["prediction"], high["prediction"]) == ("-1", "1")
    assert float(low["probability"]) < 0.01 < 0.99 < float(high["probability"])


def test_new_numbers_are_not_read_against_the_training_files_habits(project):
    project.write("a.csv", "x;rate;y\n1.250;10%;3,5\n2.500;30%;5,5\n3.750;20%;7,5\n5.000;5%;9,5\n")
    project.run("dataset=file", "dataset.path=a.csv", "optimizer=analytic")
    words = "predict", project.results[0]["run_id"], "new.csv"
    project.write("new.csv", "x,rate\n1.250,20%\n-,20%\n")
    assert "dataset.decimal" in project.run(*words, "dataset.na_values=-", status=1).err
    said = project.run(*words, "dataset.na_values=-", "dataset.decimal=comma")
    assert float(said.out.splitlines()[1].split(",")[-1]) == pytest.approx(3.5)
    project.write("new.csv", "x,rate\n1250,0.2\n")
    assert "seems to hold fractions" in project.run(*words, status=1).err
