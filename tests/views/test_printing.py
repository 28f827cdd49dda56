"""Figures for print, as Ghostscript renders them."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.image import imread

from gdexp.views.figures.fonts import families_for
from gdexp.views.figures.plot import INK, Figure, axis, scatter
from gdexp.views.figures.printing import save


def figure_of(name):
    layout = {"xaxis": axis("x"), "yaxis": axis("y")}
    return Figure("A title", "A caption.", [scatter([0, 1], [0, 1], name, INK)], layout)


def test_chinese_names_render_in_a_pdf(tmp_path):
    if not (shutil.which("gs") and "Noto Sans CJK" in str(families_for("房"))):
        assert not os.environ.get("CI"), "CI must have Ghostscript and Noto Sans CJK"
        pytest.skip("Ghostscript or Noto Sans CJK is not installed")
    ink = []
    for name in ("    ", "一一一一", "三三三三"):  # No stroke, one each, and three.
        assert not save(figure_of(name), tmp_path / "figure")
        command = ["gs", "-q", "-dPDFSTOPONERROR", "-sDEVICE=pnggray", "-r400", "-o", "page.png"]
        said = subprocess.run([*command, "figure.pdf"], cwd=tmp_path, capture_output=True)
        assert (said.returncode, said.stdout + said.stderr) == (0, b"")
        page = imread(tmp_path / "page.png")
        ink.append(np.sum(page < 0.5))
    assert 0 < 2 * (ink[1] - ink[0]) < ink[2] - ink[0]
    assert b"/Type3" not in (tmp_path / "figure.pdf").read_bytes()
    assert ">三三三三<" in (tmp_path / "figure.svg").read_text("utf-8")


def test_a_character_that_no_font_has_is_named(tmp_path):
    assert save(figure_of("η 𓀀"), tmp_path / "figure") == {"𓀀"}
    assert (tmp_path / "figure.txt").read_text("utf-8") == "A title. A caption.\n"


def test_a_log_axis_is_labelled_with_powers_of_ten(tmp_path):
    layout = {"xaxis": axis("x", True, (0.0015, 0.007)), "yaxis": axis("y", True, (1e-12, 1e2))}
    assert not save(Figure("", "", [scatter([1], [1], "a", INK)], layout), tmp_path / "figure")
    drawing = (tmp_path / "figure.svg").read_text("utf-8")
    assert all(f">{label}<" in drawing for label in ("0.002", "0.006", "10⁻¹²", "10⁰"))
