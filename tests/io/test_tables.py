import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import pymc_conjoint as pc
from tests.samples import POOLED

CLEAN = """id,task,brand,price,size,choice
007,1,None,1.49,1200,1
007,1,Café Noir,2.5,1500,0
008,1,NA,1.49,1200,0
008,1,"a, b",1234.5,1500,1
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "007", "008", "008"],
        "task": 1,
        "brand": ["None", "Café Noir", "NA", "a, b"],
        "price": [1.49, 2.5, 1.49, 1234.5],
        "size": [1200, 1500, 1200, 1500],
        "choice": [1, 0, 0, 1],
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace('"a; b"', "a, b")


@pytest.fixture
def read(tmp_path):
    def saved(text, name="study.csv", **options):
        (tmp_path / name).write_bytes(text.encode(options.pop("saved_as", "utf-8")))
        return pc.read_table(tmp_path / name, **options)

    return saved


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": CLEAN.replace("0\n008", "0\n\n,,,,,\n  \n008") + "\n,,,,,\n",
    "title": "Bikes, wave 2\n\n" + CLEAN,
    "padded title": "Bikes,,,,,\n,,,,,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "spaces": CLEAN.replace("id,task", " id , task").replace("None,1.49", " None\xa0, 1.49 "),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace(";12", ";1.2").replace(";15", ";1.5"),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("1234.5", '"1,234.5"'),
    "exponents": CLEAN.replace("1.49", "1.49E+00").replace("1200", "1200.0"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    pd.testing.assert_frame_equal(read(text), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.partition("\n")[0], "no rows below"),
        (CLEAN[:-8], "Line 5 of study.csv has 4 cells"),
        (CLEAN.replace("Café Noir", "Café, Noir"), "Line 3 of study.csv has 7 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,z\n', "never closed"),
        ('a,b,c\n1,x,"\n2,y,\n3,z,"\n4,z,\n', "holds whole rows"),
        ("1,2\n3,4\n", "starts with numbers"),
        (CLEAN.replace("brand", ""), "Column 3 of study.csv has values but no name"),
        (CLEAN + "Total,4,,1239.98,5400,2\n", "totals"),
    ],
)
def test_a_broken_file_names_its_fault(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(read, encoding):
    with pytest.raises(ValueError, match="encoding="):
        read(CLEAN, saved_as=encoding)
    pd.testing.assert_frame_equal(read(CLEAN, saved_as=encoding, encoding=encoding), EXPECTED)


@pytest.mark.parametrize(
    ("text", "decimal", "first"),
    [
        ("a;b\n1;1.200\n2;1.500", ",", 1200),
        ("a;b\n10.2024;1.200\n11.2024;950", ",", 1200),
        ("a\tb\n1\t1.200\n2\t950", ",", 1200),
        ('a,b\n"0,5",1.200\n1,1.500', ",", 1200),
        ('a,b\n1,"1,200"\n2,"1,500"', ",", 1.2),
    ],
)
def test_numbers_that_read_both_ways_stay_text_until_told(read, text, decimal, first):
    assert not pd.api.types.is_numeric_dtype(read(text).b)
    assert read(text, decimal=decimal).b[0] == first


def test_lists_of_answers_and_long_ids_stay_text(read):
    table = read('id,likes\n12345678901234567891,"1,2"\n12345678901234567892,3\n')
    assert table.id.tolist() == ["12345678901234567891", "12345678901234567892"]
    assert table.likes.tolist() == ["1,2", "3"]


def test_na_is_missing_among_measurements_but_may_be_a_level_among_few_whole_numbers(read):
    text = "rating,warranty\n0.5,1\nNA,NA\n1,2\n"
    np.testing.assert_array_equal(read(text).rating, [0.5, np.nan, 1])
    assert read(text).warranty.tolist() == ["1", "NA", "2"]
    assert len(read(text, na_values="NA")) == 2
    assert read("a,b\n-99.0,1\n-99,2\n", na_values=-99).a.isna().all()


def test_header_and_repeated_names(read):
    assert list(read("a,b\n2020,2021\n1,2\n", header=2)) == ["2020", "2021"]
    with pytest.warns(UserWarning, match="several columns named"):
        assert list(read(",q,q\n1,2,3\n")) == ["row", "q", "q (2)"]


def test_a_separator_may_be_special_in_a_regular_expression(read):
    table = read('a^b^c\n1^"x\ny"^2\n', separator="^")
    assert table.values.tolist() == [[1, "x\ny", 2]]


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_workbooks(tmp_path):
    path = tmp_path / "study.XLSX"
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        EXPECTED.to_excel(book, sheet_name="answers", index=False, startrow=2, startcol=1)
        book.sheets["answers"].write(0, 0, "A title")
        pd.DataFrame({"price": [0.1 + 0.2, 0.3, "#DIV/0!"]}).to_excel(
            book, sheet_name="b", index=False
        )
    with pytest.raises(ValueError, match=r"\['answers', 'b'\]"):
        pc.read_table(path)
    pd.testing.assert_frame_equal(pc.read_table(path, sheet="answers"), EXPECTED)
    assert pc.read_table(path, sheet=1).price.tolist() == ["0.3", "0.3", "#DIV/0!"]


def test_spss_keeps_labels_in_order_and_reads_a_labelled_choice_by_its_codes(tmp_path, table):
    coded = table.assign(brand=table.brand.map({"Cedar": 1, "Aster": 2, "Birch": 3}), age=99)
    labels = {
        "brand": {2: "None", 1: "Zed", 3: "Birch"},
        "choice": {0: "Passed", 1: "Picked"},
        "age": {99: "Refused"},
        "option": {1: "Edge", 3: "Edge"},
    }
    path = str(tmp_path / "study.sav")
    pyreadstat.write_sav(coded, path, variable_value_labels=labels, missing_ranges={"age": [99]})
    read = pc.read_table(path)
    assert list(read.brand.cat.categories) == ["Zed", "None", "Birch"]
    assert list(read.option.cat.categories) == ["Edge (1)", "2", "Edge (3)"]
    assert read.age.isna().all()
    assert pc.read_table(path, labels=False).brand.equals(coded.brand)
    designs = [pc.Design(POOLED, one, task="task", respondent="id") for one in (read, table)]
    np.testing.assert_array_equal(designs[0].observed, designs[1].observed)
    people = pd.DataFrame({"id": table.id.unique(), "region": "north"})
    joined = pc.Design(POOLED, read, task="task", respondent="id", respondent_data=people)
    np.testing.assert_array_equal(joined.observed, designs[1].observed)


def test_stata_parquet_and_polars(tmp_path, table):
    EXPECTED.astype({"price": "float32"}).to_stata(
        tmp_path / "a.dta", write_index=False, version=118
    )
    pd.testing.assert_frame_equal(pc.read_table(tmp_path / "a.dta"), EXPECTED)
    EXPECTED.to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(pc.read_table(tmp_path / "a.parquet"), EXPECTED)
    frame = pl.from_pandas(table).with_columns(
        pl.col("brand").cast(pl.Enum(["Cedar", "Aster", "Birch"]))
    )
    ordered = {"brand": ["Cedar", "Aster", "Birch"]}
    ours = pc.mle(POOLED, frame, task="task", respondent="id", draws=8)
    theirs = pc.mle(POOLED, table, task="task", respondent="id", levels=ordered, draws=8)
    assert ours["mle"]["estimate"].equals(theirs["mle"]["estimate"])
    products = frame.select("brand", "battery", "folding", "price").head(3)
    assert pc.shares(ours, products).equals(pc.shares(ours, products.to_pandas()))


@pytest.mark.parametrize("name", ["a.sav", "a.dta", "a.xlsx", "a.parquet", "a.docx"])
def test_a_file_of_the_wrong_kind_is_named(read, name):
    with pytest.raises(ValueError, match=name):
        read(CLEAN, name)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("a.csv", {"sheet": 0}),
        ("a.csv", {"labels": False}),
        ("a.xlsx", {"separator": ";"}),
        ("a.xlsx", {"encoding": "cp1252"}),
        ("a.sav", {"header": 2}),
        ("a.dta", {"decimal": ","}),
        ("a.parquet", {"na_values": "-99"}),
    ],
)
def test_an_option_of_another_kind_of_file_is_refused(tmp_path, name, option):
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=f"{next(iter(option))}= does not apply"):
        pc.read_table(tmp_path / name, **option)
