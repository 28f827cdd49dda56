import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_matrix, csr_array

import gdexp
from tests.support import TABLE_A, X, Y, read_csv, with_ones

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
    assert "Written: out.csv" in said.err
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


def mlflow_model(project, row):
    return mlflow.pyfunc.load_model(str(project.artifact(row, "model")))


def predicted(project, row, file):
    lines = project.run("predict", row["run_id"], file).out.splitlines()[1:]
    return [float(line.split(",")[-1] or "nan") for line in lines]


def test_a_libsvm_run_predicts_alike_from_a_file_and_from_its_matrix(project):
    lines = "3 {0}:1 {1}:2\n5 {0}:2 {1}:1\n8 {0}:3 {1}:4\n9 {0}:4 {1}:2\n"
    project.write("from1.svm", lines.format(1, 3))
    project.write("from0.svm", lines.format(0, 2))
    matrix = np.array([[1.0, 0, 2], [2, 0, 1], [3, 0, 4], [4, 0, 2]])
    project.write("matrix.csv", "1,0,2\n2,0,1\n3,0,4\n4,0,2\n")
    words = "dataset.path=from1.svm,from0.svm", "dataset.degree=1,2", "optimizer=analytic"
    project.run("-m", "dataset=file", *words)
    y, design = [3, 5, 8, 9], with_ones(matrix[:, [0, 2]])
    theta = np.linalg.lstsq(design, y)[0]
    for row in project.results:
        model = mlflow_model(project, row)
        expected = pytest.approx(design @ theta if row["dataset.degree"] == "1" else y)
        assert predicted(project, row, row["dataset.path"]) == expected
        assert predicted(project, row, "matrix.csv") == expected
        for given in (matrix, csr_array(matrix), coo_matrix(matrix)):
            assert model.predict(given)["prediction"].tolist() == expected
        with pytest.raises(gdexp.GdexpError, match="Cannot match the 2 columns"):
            model.predict(matrix[:, [0, 2]])

    # Made dense, this would take 8 TB. The run is as format 2 stored it.
    row = project.results[0]
    stored = json.loads((path := project.artifact(row, "model/theta.json")).read_text("utf-8"))
    del stored["recipe"]["libsvm_indices"], stored["recipe"]["cross_categories"]
    path.write_text(json.dumps(stored))
    huge = csr_array(([1.0, 7.0, 2.0], ([0, 0, 0], [0, 1, 2])), shape=(10**6, 10**6))
    with pytest.warns(UserWarning, match="taken as x1 to x1000000"):
        found = mlflow_model(project, row).predict(huge)["prediction"]
    assert found[:2].tolist() == pytest.approx([design[0] @ theta, theta[0]])


def test_all_three_ways_to_predict_agree_on_an_untidy_table(project):
    # score = 1 + 2·hours + 10 for the band called Average
    rows = [(i, "Average" if i % 2 else "Top", i * i % 7) for i in range(1, 9)]
    train = pd.DataFrame(rows, columns=["ID", "band", "hours"])
    train["score"] = 1 + 2 * train["hours"] + 10 * (train["band"] == "Average")
    train.to_csv(project.root / "train.csv", index=False)
    project.run("dataset=file", "dataset.path=train.csv", "optimizer=analytic")
    row = project.results[0]
    with pytest.warns(UserWarning, match="row numbers"):
        result = gdexp.fit(train.iloc[:, :3], train["score"], gdexp.Analytic())
    tables = {
        "band,hours\nTop,1\nNew,1\nTop,\nAverage,2\n": [3, np.nan, np.nan, 15],
        "name,band,hours\nAnn,Top,1\nBo,New,2\nMax,Top,5\n": [3, np.nan, 11],
        "name,band,hours\nAnn,Top,1\nBo,Top,2\nTotal,Top,3\n": [3, 5, np.nan],
    }
    for content, values in tables.items():
        frame, expected = pd.read_csv(project.write("new.csv", content)), np.array(values)
        assert predicted(project, row, "new.csv") == pytest.approx(expected, nan_ok=True)
        for predict in (result.predict, mlflow_model(project, row).predict):
            with pytest.warns(UserWarning, match="No prediction"):
                assert np.ravel(predict(frame)) == pytest.approx(expected, nan_ok=True)


def test_a_sparse_matrix_is_not_made_dense_for_a_fit_that_left_columns_out():
    x = np.zeros((5, 20_000))
    x[:, 7] = X
    with pytest.warns(UserWarning, match="constant"):
        result = gdexp.fit(x, Y, gdexp.Analytic())
    new = csr_array(([10.0], ([0], [7])), shape=(10**6, 20_000))  # 160 GB in full
    assert result.predict(new)[:2] == pytest.approx([22.8, 0.8])
