import csv
import io
import shutil
import subprocess

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import pymc_conjoint as pc

NAMES = ["<10k: 5% & $2", "[a]|*b*_c_", "=1+1", "-2", "@x", "\\input{x}^~#", "<script>", "é\nb"]
TABLE = pd.DataFrame({"p_value": -0.12345, "note": "+x"}, index=pd.Index(NAMES, name="=name"))


def test_markdown_renders_as_the_text_it_was():
    text = pc.export_table(TABLE, format="markdown", round_to=2)
    tokens = MarkdownIt().enable("table").parse(text)
    cells = [
        [(c.type, c.content) for c in token.children] for token in tokens if token.type == "inline"
    ]
    assert cells[3::3] == [[("text", name.replace("\n", " "))] for name in NAMES]
    assert cells[4] == [("text", "-0.12")]


def test_csv_holds_no_formula_and_keeps_its_numbers(tmp_path):
    text = pc.export_table(TABLE, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text(encoding="utf-8-sig") == text
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["'=name", "p_value", "note"]
    assert [row[0] for row in rows] == [*NAMES[:2], "'=1+1", "'-2", "'@x", *NAMES[5:]]
    assert rows[0][1:] == ["-0.12345", "'+x"]


def test_latex_is_escaped():
    lines = pc.export_table(TABLE, format="latex").splitlines()
    assert lines[2] == r"=name & p\_value & note \\"
    assert lines[4] == r"\textless{}10k: 5\% \& \$2 & $-$0.123 & +x \\"
    assert lines[5].startswith(r"{[}a]\textbar{}{*}b{*}\_c\_ &")
    assert lines[9].startswith(r"\textbackslash{}input\{x\}\textasciicircum{}\textasciitilde{}\# &")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(tmp_path):
    pc.export_table(TABLE.assign(constrained=True), tmp_path / "table.tex")
    source = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", source], cwd=tmp_path, check=True, capture_output=True
    )


def test_estimates_get_display_labels_and_constraint_marks(bikes, bikes_fit):
    table = pc.amce_ols("choice ~ folding", bikes, respondent="id").assign(constrained=True)
    text = pc.export_table(
        table, format="markdown", labels={"folding[yes]": "Folds", "lower": "From"}
    )
    assert text.startswith("| level | estimate | std\\_error | From |")
    assert f"| Folds † | {table.estimate.iloc[1]:.3f} |" in text
    assert "| upper 95% |" in text
    assert "| folding\\[no\\] † | 0.000 |  |  |  |  |  |" in text
    fit = pc.mle("choice ~ brand", bikes, task="task", respondent="id")
    coefs = pc.export_table(fit, format="markdown", labels={"brand": "Make"})
    assert "| Make: Birch |" in coefs
    assert coefs.endswith("Standard errors: clustered by respondent.\n")
    assert "| \\<0.001 |" in coefs
    assert text.endswith("other attributes.\n")
    assert pc.export_table(pc.amce(bikes_fit, "folding"), format="csv").startswith("level,mean,")
    with pytest.raises(ValueError, match="format="):
        pc.export_table(table, "table.docx")
    with pytest.raises(ValueError, match="round_to="):
        pc.export_table(table, format="latex", round_to=-1)


def test_small_numbers_keep_two_significant_digits():
    numbers = {
        "estimate": [0.51234, -0.0012345],
        "std_error": [0.0821, 0.0000678],
        "z": [6.2, -18.2],
    }
    rows = pc.export_table(pd.DataFrame(numbers), format="markdown").splitlines()
    assert rows[2] == "| 0 | 0.512 | 0.082 | 6.200 |"
    assert rows[3] == "| 1 | -0.001234 | 0.000068 | -18.200 |"
    slopes = pd.DataFrame({"price": [-0.00123, -0.0005], "brand": [0.0001, 1.0]})
    assert "| 0 | -0.0012 | 0.000 |" in pc.export_table(slopes, format="markdown")


def test_round_to_and_labels_act_or_are_refused():
    assert ",-0.12," in pc.export_table(TABLE, format="csv", round_to=2)
    with pytest.raises(ValueError, match="none of those is shown"):
        pc.export_table(TABLE, format="csv", labels={"brnad": "Make"})


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "table.md"
    text = pc.export_table(TABLE, path)
    with pytest.raises(UnicodeEncodeError):
        pc.export_table(TABLE, path, labels={"note": "\ud800"})
    assert path.read_text(encoding="utf-8") == text
    assert list(tmp_path.iterdir()) == [path]
