"""Cases for the readers."""

import hashlib

import numpy as np
import pandas as pd
import pyreadstat
import rdata

import pymc_conjoint as pc
from pymc_conjoint.io import datasets
from tests.arguments.walk import cases, keywords

READ_TABLE = keywords(pc.read_table)
#: For each option of `read_table`, a value that a plain UTF-8 table of commas cannot ignore.
FOR_TEXT = {"encoding": "cp1252", "na_values": ["café"]}


def written(walk, name, table, **options):
    table.to_csv(walk.folder / name, index=False, **options)
    return walk.folder / name


@cases("read_table")
def read_table(walk):
    text = walk.folder / "table.csv"
    text.write_text("a;b\nc;d|e\ncafé;1,200\n", encoding="utf-8")
    amounts = walk.folder / "amounts.csv"
    amounts.write_text("a;b\nx;1,200\n", encoding="utf-8")
    call = walk.given(path=text).changes(path=amounts, header=2, **FOR_TEXT)
    call.refuses(sheet=0, labels=False)
    call.given(path=amounts).changes(decimal=",", separator="|")

    book = walk.folder / "book.xlsx"
    with pd.ExcelWriter(book) as writer:
        for name in ("first", "second"):
            table = pd.DataFrame({"a": [name, "café"], "b": ["1,5", "2,5"]})
            table.to_excel(writer, sheet_name=name, index=False)
    workbook = call.given(path=book, sheet="first")
    workbook.changes(sheet="second", header=2, decimal=",", na_values=["café"])
    workbook.refuses(separator=";", encoding="cp1252", labels=False)

    spss = walk.folder / "table.sav"
    labels = {"a": {1: "yes", 2: "no"}}
    pyreadstat.write_sav(pd.DataFrame({"a": [1, 2]}), spss, variable_value_labels=labels)
    labelled = call.given(path=spss).changes(labels=False)
    labelled.refuses(sheet=0, header=2, separator=";", decimal=",")
    labelled.changes(na_values=["no"])


@cases("from_wide")
def from_wide(walk):
    columns = {"price1": [1, 2], "price2": [3, 4], "size1": [5, 6], "size2": [7, 8]}
    columns |= {"av1": [1, 0], "av2": [0, 1], "choice": [1, 2], "second": [2, 2], "third": [1, 3]}
    data = pd.DataFrame(columns).assign(person=[7, 7], turn=[5, 6])
    call = walk.given(data=data, attributes=["price"])
    call.changes(data=data[:1], attributes=["size"], choice="second", alternatives={1: 2, 2: 1})
    call.changes(available="av", respondent="person", task="turn")
    call.given(choice="third", none=3).refuses(none=None)
    call.given(choice="size{alt}").refuses(none=3)


@cases("join_design")
def join_design(walk):
    design = pd.DataFrame({"set": [1, 1, 2, 2], "option": [1, 2] * 2, "place": [2, 1] * 2})
    design = design.assign(price=[1, 2, 3, 4])
    answers = pd.DataFrame({"set": [1, 2], "other": [2, 1], "choice": [1, 2], "second": [2, 2]})
    answers = answers.assign(third=[1, 3], person=[7, 7], turn=[5, 6])
    call = walk.given(design=design, answers=answers, on=["set"], alternative="option")
    call.changes(design=design.assign(price=0), answers=answers[:1], on={"set": "other"})
    call.changes(alternative="place", choice="second", extra={"buys": "second"})
    call.changes(respondent="person", task="turn")
    call.given(choice="third", none=3).refuses(none=None)


def table_options(walk, call, argument):
    """Show that a reader's ``**options`` go to `read_table`, and are refused with no file."""
    given = {"sheet": 0, "header": 2, "separator": ";", "decimal": ",", "labels": False}
    call.refuses(**given, **FOR_TEXT)
    table = call.arguments[argument].assign(drink="café", amount="1,5")
    from_file = call.given(**{argument: written(walk, f"{argument}.csv", table)})
    from_file.changes(decimal=",", **FOR_TEXT).refuses(sheet=0, labels=False)


@cases("read_sawtooth", forwards=READ_TABLE)
def read_sawtooth(walk):
    rows = [(v, t, c, 1 + (v + t + c) % 2) for v, t in [(0, 1), (1, 1), (1, 2)] for c in (1, 2)]
    design = pd.DataFrame(rows, columns=["Version", "Task", "Concept", "brand"])
    responses = pd.DataFrame({"sys_RespNum": [1, 2], "person": [8, 9], "age": [30, 40]})
    for name, answer in {"X": 1, "Y": 2}.items():
        columns = [f"{name}_Random1", f"{name}_Random2", f"{name}_Fixed1"]
        responses = responses.assign(**dict.fromkeys(columns, answer))
        responses[f"sys_CBCVersion_{name}"] = 1
    call = walk.given(design=design, responses=responses, exercise="X")
    call.changes(design=design.assign(brand=3 - design.brand), responses=responses[:1])
    call.changes(attributes=["make"], exercise="Y", kind="fixed", respondent="person", keep=["age"])
    table_options(walk, call, "responses")


@cases("read_qualtrics", forwards=READ_TABLE)
def read_qualtrics(walk):
    export = pd.DataFrame({"ResponseId": ["R_1", "R_2"], "person": [8, 9], "age": [30, 40]})
    for prefix, levels in {"F": ("cook", "vet"), "G": ("judge", "nurse")}.items():
        for task in (1, 2):
            export[f"{prefix}-{task}-1"] = "job"
            export[f"{prefix}-{task}-1-1"] = levels[0]
            export[f"{prefix}-{task}-2-1"] = levels[1]
    export = export.assign(Q1=[1, 2], Q2=[2, 2], Q3=[1, 1], Q4=[1, 3], R1=1, R2=2, R3=3, R4=4)
    call = walk.given(data=export, choice=["Q1", "Q2"], prefix="F")
    call.changes(data=export[:1], choice=["Q2", "Q1"], rating=[["R1", "R2"], ["R3", "R4"]])
    call.changes(alternatives=[2, 1], repeated={"Q3": "same"}, prefix="G", respondent="person")
    call.changes(keep=["age"]).refuses(repeat_of=2)
    call.given(repeated={"Q3": "same"}).changes(repeat_of=2)
    call.given(choice=["Q1", "Q4"], none=3).refuses(none=None)
    table_options(walk, call, "data")


@cases("read_bayesm")
def read_bayesm(walk):
    def people(answer):
        return [{"y": np.array([answer]), "X": np.eye(2)}]

    both = walk.folder / "both.rda"
    other = walk.folder / "other.rda"
    single = walk.folder / "single.rds"
    rdata.write_rda(both, {"first": people(1.0), "second": people(2.0)})
    rdata.write_rda(other, {"first": people(2.0)})
    rdata.write_rds(single, people(1.0))
    walk.given(path=both, name="first").changes(path=other, name="second")
    walk.given(path=single).refuses(name="first")


@cases("load_dataset")
def load_dataset(walk):
    sources = {}
    for name in ("first", "second"):
        path = written(walk, f"{name}.csv", pd.DataFrame({name: [1]}))
        checksum = hashlib.sha256(path.read_bytes()).hexdigest()
        sources[name] = datasets.Source(path.as_uri(), checksum, ",")
    walk.monkeypatch.setattr(datasets, "SOURCES", sources)
    walk.monkeypatch.setenv(datasets.FOLDER_VARIABLE, str(walk.folder))
    walk.given(name="first").changes(name="second")
