"""What columns mean, and the keys that messages offer, through the command line."""

import re
import shlex

import pytest

import gdexp
from tests.support import read_csv

FIT = "dataset=file", "dataset.path=t.csv", "optimizer=analytic"


def offered(said, key):
    return shlex.split(re.search(rf'"dataset\.{key}=.*?\]"', said.text)[0])[0]


@pytest.mark.parametrize(
    "codes", [("1Story", "2Story"), ("1班", "2班"), ("1st", "2nd"), ("2", "3+")]
)
def test_a_few_repeated_codes_are_levels(project, codes):
    rows = (f"{50 + 10 * i},{codes[i % 2]},{100 + 20 * i + 10 * (i % 2)}\n" for i in range(6))
    project.write("t.csv", "area,style,price\n" + "".join(rows))
    project.run(*FIT)
    assert project.theta() == pytest.approx([0, 2, 10], abs=1e-9)


def test_a_digit_among_letters_is_a_level_and_a_corner_may_be_empty(project):
    project.write(
        "t.csv", ",drive,y\n" + "".join(f"{i},{'4fr'[i % 3]},{i % 3}\n" for i in range(9))
    )
    project.run(*FIT)
    assert project.theta() == pytest.approx([0, 1, 2], abs=1e-9)
    project.write("new.csv", ",drive\n0,r\n")
    predicted = project.run("predict", project.results[0]["run_id"], "new.csv").out
    assert float(predicted.split(",")[-1]) == pytest.approx(2)


def test_na_is_a_level_of_text_and_a_run_predicts_as_it_was_trained(project):
    rows = (
        f"{region},{x},{x + y}\n" for x in (1, 2) for region, y in (("AS", 0), ("EU", 3), ("NA", 7))
    )
    project.write("t.csv", "region,x,y\n" + "".join(rows) + "EU,NA,0\n")
    project.write("new.csv", "region,x\nNA,3\n")
    said = project.run(*FIT)
    assert project.theta() == pytest.approx([0, 3, 7, 1], abs=1e-9)
    predicted = project.run("predict", project.results[0]["run_id"], "new.csv").out
    assert float(predicted.split(",")[-1]) == pytest.approx(10)
    project.run(*FIT, offered(said, "na_values"))
    assert project.results[0]["n_samples"] == "4"
    assert "a missing value" in project.run("predict", project.results[0]["run_id"], "new.csv").err


@pytest.mark.parametrize("key", ["na_values", "exclude", "categorical"])
def test_one_message_names_all_bad_columns_and_its_keys_work(project, key):
    rows = "".join(f"{i},{i % 3},{i * i},{i % 4},{i}\n" for i in range(9))
    project.write("t.csv", f'id,"面积, 总",b,x,y\n{rows}1,不详,2,3,4\n1,2,n.a.,3,4\n')
    said = project.run(*FIT, "dataset.exclude=id", status=1)
    assert "column 面积, 总, row 11: '不详' is not a number; column b, row 12" in said.text
    project.run(*FIT, "dataset.exclude=id", offered(said, key))
    assert "id" not in project.artifact(project.results[0], "theta.json").read_text().split("]")[0]


@pytest.mark.parametrize("left", [1, 3])
def test_the_columns_that_cost_the_rows_are_named(project, left):
    rows = (
        f"{i},{i * i if i < left or i == 11 else ''},{i % 5 if i < 11 else ''},{i % 2}\n"
        for i in range(12)
    )
    project.write("t.csv", "x,pool,z,y\n" + "".join(rows))
    said = project.run(*FIT[:2], "objective=logistic", "objective.l2=1", status=int(left < 2))
    assert '"dataset.exclude=[pool]" would keep 11 rows' in said.text


def test_the_positive_class_can_be_chosen(project):
    labels = ["default", "repaid", "default", "repaid", "repaid"]
    project.write("t.csv", "x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(labels)))
    project.run(*FIT, "objective=logistic")
    usual = project.theta()
    flipped = pytest.approx([-value for value in usual])
    assert (
        "of class default"
        in project.run(*FIT, "objective=logistic", "dataset.positive=Default").text
    )
    assert project.theta() == flipped
    project.run("predict", project.results[0]["run_id"], "t.csv", "-o", "out.csv")
    first = read_csv(project.root / "out.csv")[0]
    assert (first["prediction"], float(first["probability"]) > 0.5) == ("default", True)
    assert (
        "Choose default or repaid"
        in project.run(*FIT, "objective=logistic", "dataset.positive=0", status=1).err
    )
    result = gdexp.fit(range(5), [0, 1, 0, 1, 1], gdexp.Analytic(), gdexp.Logistic(), positive=0)
    assert (result.theta, [*result.classes]) == (flipped, [1, 0])


def test_years_as_names_serve_a_fit_and_predict(project):
    project.write("t.csv", "Country,2013,2014,2015\nA,1,2,5\nB,2,1,4\nC,3,5,13\nD,7,1,9\n")
    project.run(*FIT, "dataset.target=2015")
    project.write("new.csv", "2014,2013\n10,1\n")
    predicted = project.run("predict", project.results[0]["run_id"], "new.csv").out
    assert float(predicted.split(",")[-1]) == pytest.approx(21)


def test_a_guessed_encoding_and_a_needless_sheet_are_named(project):
    project.write("t.csv", "面積,價格\n1,3\n2,5\n".encode("big5"))
    said = project.run(*FIT, "dataset.target=價格", status=1).text
    assert re.search("read as .*a guess.*dataset.encoding", said)
    assert "Remove dataset.sheet" in project.run(*FIT, "dataset.sheet=1", status=1).err


def test_the_columns_that_leave_no_row_are_named(project):
    project.write("t.csv", "x,a,b,y\n1,1,,3\n2,2,,5\n3,,1,8\n4,,2,9\n5,,3,12\n")
    said = project.run(*FIT, status=1)
    assert "no usable row: each lacks a value (a: 3, b: 2)" in said.text
    project.run(*FIT, offered(said, "exclude"))
