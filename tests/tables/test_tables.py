"""One table, as people save it. Its price is exactly 10 + 2·area + 3·rooms."""

import bz2
import gzip
import io
import lzma
import re
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from gdexp import Analytic, GdexpError, LeastSquares, Logistic
from gdexp.data.datasets import File, Synthetic
from gdexp.data.prepare import load
from gdexp.reference.problems import make_problem
from gdexp.solver.solve import solve
from tests.support import PUBLIC, needs_public_data

AREAS = [1250.5, 980.25, 2100, 1500.75, 640.5, 3020, 1111.5, 875]
ROOMS = [3, 2, 4, 2, 1, 6, 3, 3]
ROWS = [[area, rooms, 10 + 2 * area + 3 * rooms] for area, rooms in zip(AREAS, ROOMS, strict=True)]
HEADER = ["area", "rooms", "price"]
CHINESE = ["面积", "房间数", "价格"]


def text(header=HEADER, rows=ROWS, delimiter=",", cell=str):
    lines = [header] * bool(header) + [
        [v if isinstance(v, str) else cell(v) for v in row] for row in rows
    ]
    return "".join(delimiter.join(line) + "\n" for line in lines)


def beside(name, cells):
    """The table with one more column in front."""
    return text([name, *HEADER], [[cell, *row] for cell, row in zip(cells, ROWS, strict=True)])


def with_cell(cell, row=2):
    return text(rows=[*ROWS[:row], [cell, 2, 5], *ROWS[row:]])


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = name if name == "veryHidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def european(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


CLEAN, FRAME = text(), pd.DataFrame(ROWS, columns=HEADER)
LIBSVM = "".join(f"{price} 1:{area} 2:{rooms}\n" for area, rooms, price in ROWS)
OTHER_TYPES = pa.Table.from_pandas(
    FRAME.assign(
        month=pd.period_range("2024-01", periods=8, freq="M")[[0, 3, 1, 1, 5, 2, 7, 7]],
        span=pd.interval_range(0, 8),
        blob=[b"\xff", b"\xfe"] * 4,
    )
).append_column("id", pa.array([bytes([i] * 16) for i in range(8)], pa.uuid()))
SAME = {
    "clean": CLEAN,
    "no header": text(None),
    "no last newline": CLEAN.strip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "bom and no header": text(None).encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": text(CHINESE, delimiter="\t").encode("utf-16"),
    "utf-16 big end": CLEAN.encode("utf-16-be"),
    "gbk": text(CHINESE).encode("gbk"),
    "cp1252": text(["Fläche", "Räume", "Preis (€)"]).encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "doubled tabs": text(None, delimiter="\t").replace("5\t", "5\t\t"),
    "doubled tabs under a header": text(delimiter="\t").replace("\t3\t", "\t\t3\t\t\t"),
    "tabs doubled in every row": "area\trooms\tprice\n" + text(None, delimiter="\t\t"),
    "a comma, then spaces": "".join(f"{a},{b} {c}\n" for a, b, c in ROWS),
    "a comma and a space, then spaces": "".join(f"{a}, {b} {c}\n" for a, b, c in ROWS),
    "bars": text(delimiter="|"),
    "aligned": text(delimiter="   ", cell=lambda v: f"{v:>9}"),
    "decimal commas": text(delimiter=";", cell=lambda v: str(v).replace(".", ",")),
    "quoted decimal commas": text(cell=lambda v: f'"{str(v).replace(".", ",")}"'),
    "aligned decimal commas": text(delimiter=" ", cell=european),
    "quoted": text(cell=lambda v: f'"{v}"'),
    "thousands": text(cell=lambda v: f'"{v:,}"'),
    "european thousands": text(delimiter=";", cell=european),
    "spaced thousands": text(delimiter=";", cell=lambda v: european(v).replace(".", "\u202f")),
    "dollars": text(cell=lambda v: f'"${v:,.2f}"'),
    "yuan": text(cell=lambda v: f"￥{v}"),
    "euros": text(delimiter=";", cell=lambda v: f"{european(v)} €"),
    "percent": text(cell=lambda v: f"{v}%"),
    "full-width digits": text(cell=lambda v: str(v).replace("1", "１")),
    "spaces around": text(delimiter=" , "),
    "title": "Houses sold in 2024\n\n" + CLEAN,
    "padded title": "Houses,,\nExported by,Mei,\n,,\n" + CLEAN,
    "comment": "# houses, 2024, cleaned\n" + CLEAN,
    "comment and no header": "# a list of houses sold\n" + text(None),
    "header as a comment": "# " + text(delimiter=" "),
    "excel's hint": "sep=;\n" + text(delimiter=";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n", 3) + "\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing delimiter": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "row numbers": beside("", range(8)),
    "row names of R": beside("", range(1, 9))[1:],
    "total": beside("id", "abcdefgh") + "Total,11478.5,24,23109\n",
    "unlabelled total": CLEAN + "11478.5,24,23109\n",
    "rounded total": CLEAN + "11479,24,23109\n",
    "total on top": text(rows=[[11478.5, 24, 23109], *ROWS]),
    "total in another language": beside("id", "abcdefgh") + "Итого,11478.5,24,23109\n",
    "numbered total": beside("No.", range(1, 9)) + "9,11478.5,24,23109\n",
    "total without a number": beside("序号", range(1, 9)) + ",11478.5,24,23109\n",
    "maxima and minima": beside("id", "abcdefgh") + "Max,3020,6,6068\nMin,640.5,1,1294\n",
    "a note beside the table": CLEAN.replace("\n", ",\n").replace("6068,", "6068,checked"),
    "total among numbers": CLEAN + "合计,24,23109\n",
    "statistics and a footer": beside("id", "甲乙丙丁戊己庚辛")
    + "合\u3000计,1,2,3\n平均分,1,2,3\n制表：张三,,审核：李四,\n备注,,,\n",
    "subtotals": beside("id", "abcdefgh").replace("\nc,", "\n小计,1,2,3\nc,") + "小计,1,2,3\n",
    "captions above": "部门：销售部,制表：张三,单位：元\n" + CLEAN,
    "yuan behind": text(cell=lambda v: f"{v}元"),
    "padded with tabs": CLEAN.replace(",", "\t,", 1).replace("5,", "5\t,").replace("0,", "0\t,"),
    "source line": CLEAN + "Source: the land registry\n",
    "free text": beside("note", [f'"house {c}, with\na garden"' for c in "abcdefgh"]),
    "dates": beside("sold", ["2024-01-05", "2024-01-06"] * 4),
    "chinese dates": beside("日期", ["2024年1月5日", "2024年2月6日"] * 4),
    "constant": beside("one", [1] * 8),
    "empty named column": beside("remarks", [""] * 8),
    **{f"missing {cell!r}": with_cell(cell) for cell in ("", "NA", "?", "NaN", "#N/A")},
    "missing first": with_cell("NA", 0),
    "xlsx": workbook(
        notes=[["Read me"]], data=[["Houses"], [], [None, *HEADER], *([None, *r] for r in ROWS)]
    ),
    "xlsx with dates and text": workbook(
        data=[["sold", *HEADER], *([date(2024, 1, 1), str(a), b, c] for a, b, c in ROWS)]
    ),
    "a row of units": text(rows=[["m2", "count", "USD"], *ROWS]),
    "one unit": text(rows=[["(㎡)", "", ""], *ROWS]),
    "identifiers": beside("ticket", ["B/2 310", 88211, "KX 7", 40313, 1601, 77, 9182, 553]),
    "identity cards": beside("身份证", [f"11010119900307123{end}" for end in "X1234567"]).replace(
        "237,", "24X,"
    ),
    "a subset from R": '"area" "rooms" "price"\n'
    + text(None, [[f'"{3 * i + 2}"', *r] for i, r in enumerate(ROWS)], " "),
    "names from R": text(
        HEADER, [[f'"house {c}"', *r] for c, r in zip("abcdefgh", ROWS, strict=True)], " "
    ),
    "spaces before quotes": text(
        [*HEADER[:2], "note", "price"], [[a, b, f'"x,{a}"', c] for a, b, c in ROWS], ", "
    ),
    "xlsx with a very hidden sheet": workbook(data=[HEADER, *ROWS], veryHidden=ROWS),
    "parquet with other types": saved(lambda file: pq.write_table(OTHER_TYPES, file)),
    "parquet": FRAME.to_parquet(),
    "parquet with an index": FRAME.set_axis([3, 1, 4, 15, 9, 2, 6, 5]).to_parquet(),
    "libsvm": LIBSVM,
    "libsvm, bz2": bz2.compress(LIBSVM.encode()),
    "libsvm, xz": lzma.compress(LIBSVM.encode()),
    "libsvm with tabs and a bom": LIBSVM.replace(" ", "\t").encode("utf-8-sig"),
    "libsvm in utf-16": LIBSVM.encode("utf-16"),
    "libsvm under long comments": "# 房价, a long remark\n\n" * 20_000 + LIBSVM,
}


@pytest.fixture
def read(tmp_path):
    def prepared(content, objective=LeastSquares(), **keys):  # noqa: B008
        (path := tmp_path / "table").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return load(File(path="table", **keys), path, objective)

    return prepared


def fitted(data):
    return solve(make_problem(LeastSquares(), data.design), Analytic(), 0)


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_fit(read, form):
    data = read(SAME[form])
    assert data.design.count == 8
    assert fitted(data).theta == pytest.approx([10, 2, 3])


@pytest.mark.parametrize(
    ("form", "names"),
    [
        ("gbk", CHINESE),
        ("utf-16", CHINESE),
        ("bom", HEADER),
        ("cp1252", ["Fläche", "Räume", "Preis (€)"]),
        ("header as a comment", HEADER),
    ],
)
def test_names_survive(read, form, names):
    assert read(SAME[form]).recipe.columns == names


@pytest.mark.parametrize(
    ("form", "notice"),
    [
        ("clean", "Target: price (the last column"),
        ("title", "Skipped 1 line above the table"),
        ("row numbers", "Left out 1 column (row numbers)"),
        ("total", "Left out 1 row of totals or notes: 'Total'"),
        ("free text", "Left out 1 column (free text): note"),
        ("dates", "Left out 1 column (dates): sold"),
        ("constant", "Left out 1 column (constant): one"),
        ("missing '?'", "Left out 1 row of 9 with a missing value (area: 1)"),
        ("a row of units", "Left out 1 row of units under the header: m2, count, USD"),
        ("identifiers", "Left out 1 column (identifiers): ticket"),
        ("parquet with other types", "(neither numbers nor text): month, span, blob, id"),
        ("percent", "Read area without its % sign"),
    ],
)
def test_each_decision_is_stated_once(read, form, notice):
    data = read(SAME[form])
    assert sum(notice in data.screen_wordings.get(line, line) for line in data.notices) == 1


REFUSED = {
    "stray word": (with_cell("abc"), "column area, row 4: 'abc'"),
    "spreadsheet error": (text(None, [["#DIV/0!", 2, 5], *ROWS]), "#DIV/0!"),
    "case of a code": (beside("gene", ["Aa", "aa"] * 4), "dataset.categorical"),
    "open quote": ('x,y,note\n1,3,a\n2,5,"b\n3,8,c\n4,9,d\n', "A quote opens in row 3"),
    "long unit": (
        text(rows=[[f"{a} square feet", b, c] for a, b, c in ROWS]),
        "column area, row 2",
    ),
    "roughly": (text(rows=[[f"约{a}㎡", b, c] for a, b, c in ROWS]), "column area, row 2"),
    "mostly dashes": (beside("bonus", ["-"] * 7 + [5]), "column bonus, row 2: '-'"),
    "falling years": ("城市,2023,2022\n甲,1.5,2\n乙,2.5,1\n丙,3,7\n", "dataset.header"),
    "wavelengths": ("sample,400,450\na,0.1,0.2\nb,0.3,0.1\nc,0.2,0.7\n", "dataset.header"),
    "months are no evidence": ("d;x;y\n01.2024;1.250;3\n02.2024;950;5\n", "dataset.decimal"),
    "stray word first": (with_cell("abc", 0), "column area, row 2: 'abc'"),
    "stray word after blank lines": (with_cell("abc").replace("\n", "\n\n", 2), "row 6: 'abc'"),
    "infinity": (with_cell("inf"), "column area, row 4: 'inf'"),
    "overflow": (with_cell("1e999"), "column area, row 4"),
    "unit": (with_cell("14㎡"), "column area, row 4: '14㎡'"),
    "units throughout": (text(rows=[[f"{a}㎡", b, c] for a, b, c in ROWS]), "column area, row 2"),
    "repeated units": (
        text(rows=[[f"{b % 2}4㎡", b, c] for _, b, c in ROWS]),
        "column area, row 2",
    ),
    "a lone word under the header": ("city,y\na,unknown\nb,2\na,3\nb,5\n", "row 2: 'unknown'"),
    "two phrases": (beside("n", [31, 42, "about 50", 13, "about 70", 65, 26, 97]), "'about 50'"),
    "a typo among few numbers": (beside("n", [1, 2, 1, 2, "2o", 1, 2, 1]), "'2o'"),
    "decimal commas are no row names": ("x,y\n1,5,3\n4,5,5\n7,5,9\n", "has 3 cells"),
    "arff": ("% iris\n\n@RELATION iris\n@data\n1,2\n", "is an ARFF file"),
    "json": (FRAME.to_json(orient="records"), "is JSON"),
    "json lines": (FRAME.to_json(orient="records", lines=True), "is JSON"),
    "html": (FRAME.to_html(), "is HTML"),
    "stata": (saved(FRAME.to_stata), "is a Stata file"),
    "matlab": (saved(lambda file: savemat(file, {"x": ROWS})), "is a MATLAB file"),
    "numpy": (saved(lambda file: np.save(file, ROWS)), "is a NumPy file"),
    "npz": (saved(lambda file: np.savez(file, ROWS)), "is a NumPy file"),
    "zip": (saved(lambda file: FRAME.to_csv(file, compression="zip")), "is a ZIP archive"),
    "pdf": (b"%PDF-1.7\n%\xe2\xe3\n", "is a PDF"),
    "a comma, then spaces": (
        "3,1 0.5 2\n5,2 0.1 1\n8,3 0.9 4\n9,4 0.3 2\n",
        "3,1 may be two numbers with a comma between them, or one number with a decimal comma",
    ),
    "a comma, then whole numbers": ("3,1 5\n5,2 1\n8,3 9\n", "dataset.decimal=point"),
    "libsvm that starts with nan": ("3 1:nan 2:1\n5 1:2\n", "Line 1 of table has '1:nan'"),
    "libsvm with a label of nan": ("NaN 1:1 2:1\n5 1:2\n", "'NaN', which is no finite number"),
    "multilabel": ("1,2 1:3\n2 1:5\n", "several labels"),
    "huge index": ("1 4294967296:3\n2 1:5\n", "an index above"),
    "cut xz": (SAME["libsvm, xz"][:60], "Cannot read"),
    "blank lines between numbers": ("1.5\n\n" * 30, "no usable feature"),
    "one percent": (with_cell("14%"), "column area, row 4: '14%'"),
    "one decimal comma": (with_cell('"14,5"'), "column area, row 4: '14,5'"),
    "long row": (with_cell("1,2"), "Row 4 of table has 4 cells"),
    "a last row with other delimiters": (CLEAN + "1;2;3\n", "Row 10 of table has 1 cell"),
    "short row": (CLEAN + "1,2\n", "Row 10 of table has 2 cells"),
    "short aligned row": (SAME["aligned"] + "1 2\n", "Row 10 of table has 2 cells"),
    "empty": ("", "is empty"),
    "header alone": ("area,price\n", "a header but no rows"),
    "no usable row": ("a,b,y\n1,,3\n2,,4\n,1,5\n,2,6\n", "no usable row"),
    "one column": ("y\n1\n2\n", "no usable feature"),
    "text target": ("x,y\n1,a\n2,b\n3,a\n", "objective=logistic"),
    "point or thousands": ("x;y\n1.250;3\n2.500;4\n", "dataset.decimal"),
    "comma or thousands": ("x\ty\n1,250\t3\n2,500\t4\n", "dataset.decimal"),
    "header or data": (text(None, [["abc", 2, 5], *ROWS]), "dataset.header"),
    "years as a header": (text(["2019", "2020", "2021"]), "dataset.header"),
    "positions as a header": (text(["0", "1", "2"]), "dataset.header"),
    "two sheets": (workbook(one=[HEADER, *ROWS], two=[HEADER, *ROWS]), "dataset.sheet"),
    "cut gzip": (SAME["gzip"][:40], "Cannot read"),
    "cut parquet": (SAME["parquet"][:400], "Cannot read"),
    "cut xlsx": (SAME["xlsx"][:400], "no readable workbook"),
    "bad libsvm": (SAME["libsvm"] + "1 2:x\n", "LIBSVM"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_bad_files_name_the_cause(read, form):
    content, message = REFUSED[form]
    with pytest.raises(GdexpError, match=re.escape(message)):
        read(content)


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (REFUSED["years as a header"][0], {"header": True}),
        (text(["2013", "2014", "2015"]), {"target": 2015}),
        (text(["0", "1", "2"]), {"target": 2}),
        (text(None, [[1, 2, 18], *ROWS]), {"target": 2}),
        ("Houses\nMean price table\n" + text(delimiter=" "), {"target": "price"}),
        (REFUSED["two sheets"][0], {"sheet": "two"}),
        (with_cell("-200,0").replace("-200,0", "-200.0"), {"na_values": [-200]}),
        (with_cell("unknown"), {"na_values": "unknown"}),
        (CLEAN, {"target": "PRICE"}),
        ("#" + CLEAN, {"header": True}),
        (SAME["decimal commas"] + "-99,9;1;1\n", {"na_values": "-99,9"}),
        (CLEAN, {"target": 2, "features": ["area", 1]}),
        (beside("noise", [3, 1, 4, 1, 5, 9, 2, "abc"]), {"exclude": "noise"}),
        (text(["面積", "房間", "價格"]).encode("big5"), {"encoding": "big5", "target": "價格"}),
    ],
)
def test_keys_settle_what_the_file_cannot(read, content, keys):
    assert fitted(read(content, **keys)).theta == pytest.approx([10, 2, 3])


def test_the_decimal_key_decides_either_way(read):
    content = REFUSED["point or thousands"][0]
    assert read(content, decimal="point").design.x.ravel().tolist() == [1.25, 2.5]
    assert read(content, decimal="comma").design.x.ravel().tolist() == [1250, 2500]


def test_a_fault_far_below_the_sample_is_found(read):
    rows = "".join(f"{i},{i % 7}\n" for i in range(200_000))
    with pytest.raises(GdexpError, match="column y, row 200002: 'oops'"):
        read(f"x,y\n{rows}1,oops\n")


def test_levels_become_indicators(read):
    cities = ["北京", "上海", "北京", "广州"] * 2
    rows = [
        [c, a, b, p + {"上海": 0, "北京": 50, "广州": -7}[c]]
        for c, (a, b, p) in zip(cities, ROWS, strict=True)
    ]
    data = read(text(["城市", *HEADER], rows))
    assert data.recipe.names == ["intercept", "城市=北京", "城市=广州", "area", "rooms"]
    assert fitted(data).theta == pytest.approx([10, 50, -7, 2, 3])
    assert fitted(read(text(["城市", *HEADER], rows), intercept=False)).theta == pytest.approx(
        [10, 60, 3, 2, 3]
    )
    assert read(CLEAN, categorical="rooms").recipe.names[2:] == [f"rooms={n}" for n in (2, 3, 4, 6)]


def test_spellings_of_one_level_are_merged_unless_the_column_is_named(read):
    content = beside(
        "city", ["Köln", "Köln", "köln.", "Ko\u0308ln", "Oslo", "Oslo", "Ｏｓｌｏ", "Oslo"]
    )
    assert read(content).design.x[:, 0].tolist() == [0] * 4 + [1] * 4
    assert read(content).recipe.inputs[0].levels == ["Köln", "Oslo"]
    assert len(read(content, categorical="city").recipe.inputs[0].levels) == 5


def test_words_that_only_look_like_totals_or_dates_are_levels(read):
    rows = [
        [*row[:2], grade, row[2]]
        for row, grade in zip(ROWS, ["good"] * 7 + ["average"], strict=True)
    ]
    assert read(text(["area", "rooms", "grade", "price"], rows)).design.count == 8
    assert "model=Mark 2" in read(beside("model", ["Mark 1", "Mark 2"] * 4)).recipe.names


def test_repeated_labels_need_no_heading(read):
    data = read("A,B\ncat,1,2\ndog,2,1\ncat,3,4\ndog,4,2\n", Logistic(), target=0)
    assert (data.recipe.names[1:], data.recipe.classes) == (["A", "B"], ["cat", "dog"])
    assert data.design.x.tolist() == [[1, 2], [2, 1], [3, 4], [4, 2]]
    assert "The header is one cell short, so the first column is called x0." in data.notices


def test_a_comma_among_spaces_is_read_as_the_user_says(read):
    content = REFUSED["a comma, then spaces"][0]
    data = read(content, decimal="point", target=0)
    assert data.design.y.tolist() == [3, 5, 8, 9]
    assert data.design.x.tolist() == [[1, 0.5, 2], [2, 0.1, 1], [3, 0.9, 4], [4, 0.3, 2]]
    whole = REFUSED["a comma, then whole numbers"][0]
    assert read(whole, decimal="comma").design.x.ravel().tolist() == [3.1, 5.2, 8.3]
    assert read("x y\n" + whole).design.x.ravel().tolist() == [3.1, 5.2, 8.3]
    assert read("y,a b\n" + whole, target="y").design.x.tolist() == [[1, 5], [2, 1], [3, 9]]
    labelled = read("cat,1 5\ndog,2 1\ncat,3 9\ndog,4 2\n", Logistic(), target=0)
    assert labelled.design.x.tolist() == [[1, 5], [2, 1], [3, 9], [4, 2]]


def test_an_empty_cell_between_tabs_is_still_missing(read):
    rows = "".join(f"{i % 7}\t{i % 5}\t{i % 7 + 2 * (i % 5)}\n" for i in range(400))
    data = read(f"a\tb\ty\n1\t\t9\n{rows}3\t\t\t4\t11\n")  # The last is below the sample.
    assert (data.design.count, data.design.x[-1].tolist()) == (401, [3, 4])
    assert fitted(data).theta == pytest.approx([0, 1, 2], abs=1e-12)


@pytest.mark.parametrize("title", ["Houses", "Line 7 of 9", "Houses,,", "# Houses", "# 1,2,3", ""])
def test_too_many_titles_name_the_limit_and_a_key_that_works(read, title):
    sheet = workbook(data=[[title.strip(",")]] * 300 + [HEADER, *ROWS])
    for content in (f"{title}\n" * 300 + CLEAN, sheet):
        with pytest.raises(GdexpError, match=r"first 300 rows.*dataset\.header="):
            read(content)
        assert fitted(read(content, header=301)).theta == pytest.approx([10, 2, 3])


def far_note(cell):
    book = openpyxl.Workbook()
    for row in (HEADER, *ROWS):
        book.active.append(row)
    book.active[cell] = "checked"
    return saved(book.save)


@pytest.mark.parametrize("cell", ["Z1048576", "Z4", "D1000", "F1"])
def test_a_stray_note_in_a_sheet_is_left_out(read, cell):
    data = read(far_note(cell))
    assert (data.design.count, data.recipe.target) == (8, "price")
    assert fitted(data).theta == pytest.approx([10, 2, 3])


def test_a_far_cell_that_is_only_formatted_is_no_part_of_the_sheet(read):
    book = openpyxl.load_workbook(io.BytesIO(far_note("Z4")))
    book.active["XFD1048576"].number_format = "0.00"
    assert fitted(read(saved(book.save))).theta == pytest.approx([10, 2, 3])


def test_a_sheet_that_spans_more_than_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr("gdexp.tables.workbook.memory_limit", lambda: 10**11)
    with pytest.raises(GdexpError, match="as far as XFD1048576"):
        read(far_note("XFD1048576"))


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, bytes])
@pytest.mark.parametrize("row", [b"1,2\n3,5\n", b"1 2\n3 5\n", b"1 1:2\n3 1:5\n"])
def test_a_text_beyond_memory_is_refused_while_it_is_read(read, monkeypatch, pack, row):
    monkeypatch.setattr("gdexp.engine.memory.memory_limit", lambda: 124 * 120_000)
    with pytest.raises(GdexpError, match="has over 120,000 rows"):
        read(pack(row * 100_000))
    assert read(pack(row * 34_000)).design.count == 68_000


def test_ones_stand_in_for_a_missing_intercept(read):
    assert fitted(read(SAME["constant"], intercept=False)).theta == pytest.approx([10, 2, 3])


@pytest.mark.parametrize(
    "labels", [("no", "yes"), ("-1", "1"), ("2", "10"), ("no", "Yes"), ("否", "是")]
)
def test_any_two_labels_are_classes(read, labels):
    data = read(text(["x", "y"], [[i, labels[i % 2]] for i in range(6)]), Logistic())
    assert (data.recipe.classes, data.design.y.tolist()) == (list(labels), [0, 1] * 3)


def test_negative_numbers_in_every_spelling(read):
    data = read('x,y\n−1,1\n(2.5),2\n"(1,200.5)",4\n-.5,3\n')
    assert data.design.x.ravel().tolist() == [-1, -2.5, -1200.5, -0.5]


@given(
    st.lists(st.floats(-1e50, 1e50), min_size=3, max_size=9, unique=True), st.sampled_from(",;\t ")
)
def test_numbers_are_read_to_the_last_bit(tmp_path_factory, values, delimiter):
    path = tmp_path_factory.mktemp("bits") / "table"
    path.write_text(
        text(["x", "y"], [[v, i + 0.25] for i, v in enumerate(values)], delimiter, repr)
    )
    assert load(File(path="table"), path, LeastSquares()).design.x.ravel().tolist() == values


@pytest.mark.parametrize(("rows", "features"), [(1000, 10), (12, 10), (5, 20), (50, 1)])
def test_synthetic_data_has_the_curvature_asked_for(rows, features):
    design = load(
        Synthetic(n_samples=rows, n_features=features, condition=250), None, LeastSquares()
    ).design
    matrix = np.column_stack([np.ones(rows), design.x])
    values = np.linalg.svd(matrix, compute_uv=False) ** 2 / rows
    assert (values.max(), values.min()) == pytest.approx((250, 1))


def test_the_test_split_is_held_out_and_fixed_by_its_own_seed(read):
    first, again, other = (read(CLEAN, test_fraction=0.25, seed=seed) for seed in (0, 0, 1))
    assert sorted([*first.design.x[:, 0], *first.test[0][:, 0]]) == sorted(AREAS)
    assert len(first.test[1]) == 2
    assert first.test[1].tolist() == again.test[1].tolist() != other.test[1].tolist()


def test_a_design_too_large_is_refused_before_it_is_made():
    with pytest.raises(GdexpError, match="GB of memory"):
        load(Synthetic(n_samples=10**12), None, LeastSquares())


@needs_public_data
@pytest.mark.parametrize(
    ("name", "keys", "rows", "squares"),
    [
        ("winequality-red.csv", {"target": "quality"}, 1599, 666.4107004),
        ("auto-mpg.data", {"target": "mpg"}, 392, 4252.212530),
        ("housing.data", {}, 506, 11078.78458),
        ("Advertising.csv", {"target": "Sales"}, 200, 556.8252629),
        ("insurance.csv", {"target": "charges"}, 1338, 4.883953284e10),
        ("ENB2012_data.xlsx", {"target": "Y1"}, 768, 6543.770408),
        ("AirQualityUCI.csv", {"target": "C6H6(GT)"}, 9357, 12126.88467),
        ("AirQualityUCI.csv", {"target": "C6H6(GT)", "na_values": -200}, 827, 289.6822488),
    ],
)
def test_public_tables_give_their_exact_sums_of_squares(read, name, keys, rows, squares):
    data = read((PUBLIC / "tables" / name).read_bytes(), **keys)
    assert data.design.count == rows
    assert fitted(data).metrics["final_loss"] * 2 * rows == pytest.approx(squares, rel=1e-9)
