"""Kinds of input that are easily misread. Each gives its clean form's run, a note, or a refusal."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fedcore
from fedcore import UserError
from fedcore.core.dataset import Dataset
from fedcore.data import table_reader
from fedcore.data.datasets import survey
from fedcore.data.datasets.table import Table
from fedcore.data.store import Store
from fedcore.runs.resolve import resolve

SHORT = {"rounds": 1, "epochs": 1}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def visits(rows=30):
    k = np.arange(rows)
    return pd.DataFrame(
        {
            "site": np.repeat(["1", "2", "10"], rows // 3),
            "dose": k * 1.25 + 0.5,
            "ward": np.take(["3", "4"], k // 2 % 2),
            "ill": np.take(["no", "yes"], k % 2),
        }
    )


def spec_of(frame=None, path="t.csv", **options):
    if frame is not None:
        frame.to_csv(path, index=False)
    dataset = {"name": "table", "path": path, "label": "ill"} | options
    has_clients = "client" in options or Path(path).is_dir()
    return resolve({"dataset": dataset, "partition": "natural" if has_clients else "iid"})


def clean_name(**options):
    return spec_of(visits(), "clean.csv", client="site", **options).name


def test_codes_with_and_without_a_point_are_one_and_a_note_says_so():
    frame = visits()
    frame.loc[::4, ["site", "ward"]] += ".0"
    spec = spec_of(frame, client="site", categorical="ward")
    assert spec.name == clean_name(categorical="ward")
    assert "In 'site', these spellings count as one: '1' = '1.0'; '10' = '10.0'" in spec.caveats[0]


def test_merged_spellings_of_a_label_and_clients_that_look_alike_are_named():
    frame = visits().replace({"site": {"1": "North", "2": "north"}})
    frame.loc[1, "ill"] = "YES"
    assert spec_of(frame, client="site").caveats == [
        "'North' and 'north' count as two clients.",
        "In 'ill', these spellings count as one: 'YES' = 'yes'.",
    ]


def test_percentages_among_fractions_need_a_word():
    mixed = visits().assign(dose=["5%", "0.07", "12.5%"] * 10)
    with pytest.raises(UserError, match=r"line 2: '5%' is a percentage.*`dataset\.percent`"):
        spec_of(mixed)
    fractions = spec_of(visits().assign(dose=[0.05, 0.07, 0.125] * 10), "f.csv")
    assert spec_of(mixed, percent="fraction").name == fractions.name
    assert spec_of(mixed, percent="number").dataset.load().inputs[:2, 0].tolist() == [5, 0.07]
    assert (
        "5% and 5 count as equal" in spec_of(visits().assign(dose=["5%", "7", "9"] * 10)).caveats[0]
    )


def test_measurements_as_the_label_are_refused_or_noted():
    frame = visits(300).assign(ill=np.arange(300) % 90 / 10)
    with pytest.raises(UserError, match=r"continuous, with 90 different values.*regression"):
        spec_of(frame)
    assert spec_of(frame, task="classification").dataset.classes == 90
    whole = frame.assign(ill=np.arange(300) % 90)
    assert "The label's 90 numbers are taken for classes" in spec_of(whole).caveats[0]
    assert "taken for classes" not in " ".join(spec_of(whole, task="classification").caveats)


@pytest.mark.parametrize("label", ["no", "ill"])
def test_a_file_without_a_header_needs_its_columns_named(label):
    visits().to_csv("t.csv", index=False, header=False)
    with pytest.raises(UserError, match=r"list its columns' names in `dataset\.columns`"):
        spec_of(label=label)
    assert spec_of(client="site", columns=list(visits())).name == clean_name()
    with pytest.raises(UserError, match="it lists 3 names, and the rows have 4 cells"):
        spec_of(columns=["site", "dose", "ill"])


def test_years_are_headings_and_a_named_header_is_no_row():
    years = visits().assign(ill=[0, 1] * 15).set_axis([2021, 2022, 2023, 2024], axis=1)
    assert sum(spec_of(years, label=2024).dataset.sizes) == 30
    assert spec_of(visits(), client="site", columns=list(visits())).name == clean_name()


def test_labels_keep_their_digits():
    for labels in ([2000001, 2000002], [10**17 + 1, 10**17 + 2], [0.1234567, 0.1234568]):
        spec = spec_of(visits().assign(ill=labels * 15))
        assert list(spec.dataset.class_names) == list(map(str, labels))


@pytest.mark.parametrize(
    ("encoding", "words"), [("cp1251", ["болен", "здоров"]), ("cp1253", ["ναι", "όχι"])]
)
def test_another_alphabet_is_not_taken_for_western(encoding, words):
    visits().assign(ill=words * 15).to_csv("t.csv", index=False, encoding=encoding)
    with pytest.raises(UserError, match=r"line 2 reads as .*`dataset\.encoding`"):
        spec_of()
    assert list(spec_of(encoding=encoding).dataset.class_names) == words


def test_with_a_test_table_the_order_of_clients_does_not_matter():
    visits().to_csv("test.csv", index=False)
    spec = {"name": "table", "path": "t.csv", "label": "ill", "client": "site", "test": "test.csv"}
    results = []
    for frame in (visits()[3:], visits()[3:].sort_values("site", ascending=False, kind="stable")):
        frame.to_csv("t.csv", index=False)
        results.append(fedcore.run({"dataset": spec, "train": SHORT | {"sample_rate": 0.5}}))
    assert results[0].weights_sha256 == results[1].weights_sha256
    assert (results[1].client_names, results[1].client_sizes) == (["1", "2", "10"], [7, 10, 10])

    as_released = {"dataset": spec | {"keep_order": True}, "train": SHORT}
    assert fedcore.run(as_released, "old").client_names == ["2", "10", "1"]
    with pytest.raises(UserError, match=r"numbered by their ids.*`dataset\.keep_order` to true"):
        fedcore.run({"dataset": spec, "train": SHORT}, "old")


def test_clients_and_classes_that_only_the_test_has_are_named():
    test = visits()[:6].assign(site=["1", "1", "7", "7", "8", "8"], ill=["no", "gone"] * 3)
    test.to_csv("test.csv", index=False)
    dataset = spec_of(visits(), client="site", test="test.csv").dataset.to_dict()
    assert resolve({"protocol": "pfl", "dataset": dataset}).caveats == [
        "2 clients have test samples only, so they and their 4 samples are left out.",
        "The class 'gone' has 3 test samples and no training sample.",
    ]


def test_a_constant_text_and_a_copied_column_are_left_out_with_a_note():
    spec = spec_of(pd.concat([visits(), visits()["dose"]], axis=1).assign(unit="mg"), client="site")
    assert spec.name == clean_name()
    assert spec.caveats == [
        "In t.csv, a copy of the column 'dose' is left out.",
        "Columns with one value in every row are left out: 'unit'.",
    ]
    unequal = spec_of(pd.concat([visits(), 2 * visits()["dose"]], axis=1), client="site")
    assert [name for name, _ in unequal.dataset.table_columns] == ["dose", "dose (2)", "ward"]
    with pytest.raises(UserError, match="two columns are called 'site'"):
        spec_of(pd.concat([visits(), visits()["site"]], axis=1), client="site")


def test_columns_that_spaces_separate_and_a_remark_that_is_left_out():
    Path("t.txt").write_text(visits().to_string(index=False) + "\n# as of Monday\n")
    spec = spec_of(path="t.txt", client="site")
    assert spec.name == clean_name()
    assert spec.caveats == ["In t.txt, lines that are no rows are left out: 1, from line 32."]


@pytest.mark.parametrize("pattern", ["{}.csv", "export.{}.txt.gz", "{}/rows.csv"])
def test_a_folder_has_a_table_for_each_client_in_its_own_dialect(pattern):
    for site, rows in visits().groupby("site"):
        (path := Path("sites", pattern.format(site))).parent.mkdir(parents=True, exist_ok=True)
        dialect = {"sep": ";", "decimal": ","} if site == "2" else {}
        rows[["ill", "ward", "dose"]].to_csv(path, index=False, **dialect)
    Path("sites/README.txt").write_text("Three hospitals.")
    spec = spec_of(path="sites")
    assert spec.name == clean_name() and list(spec.dataset.owner_names) == ["1", "2", "10"]
    assert spec.caveats == ["In sites, these files are not read: README.txt."]

    visits()[["ill", "dose"]].to_csv(Path("sites", pattern.format(2)), index=False)
    with pytest.raises(UserError, match=r"only one of this table and .* has the column 'ward'"):
        spec_of(path="sites")


@pytest.mark.parametrize("pattern", ["{1}/{0}.csv", "{0}/{1}.csv", "{0}_{1}.csv"])
def test_a_folder_may_name_the_splits(pattern):
    for site, rows in visits().groupby("site"):
        for split, own in (("train", rows[:6]), ("test", rows[6:])):
            (path := Path("s", pattern.format(site, split))).parent.mkdir(
                parents=True, exist_ok=True
            )
            own.drop(columns="site").to_csv(path, index=False)
    dataset = spec_of(path="s").dataset
    assert (dataset.sizes, list(dataset.owner_names)) == ((18, 12), ["1", "2", "10"])


def test_positive_makes_two_classes():
    grades = visits().assign(ill=[0, 1, 3] * 10)
    dataset = spec_of(grades, positive=[1, 3]).dataset
    assert list(dataset.class_names) == ["0", "1 or 3"]
    assert Store.open().prepare(dataset).labels.sum() == 20
    assert list(spec_of(visits(), positive=False).dataset.class_names) == ["yes", "no"]
    with pytest.raises(UserError, match=r"dataset\.positive: no label is '2'"):
        spec_of(grades, positive=2)


def npz(path="a.npz", options=None, **arrays):
    np.savez(path, **arrays)
    return Dataset.parse({"name": "npz", "path": path} | (options or {}))


def test_arrays_are_images_only_if_they_look_so():
    draws, labels = np.random.default_rng(0), np.arange(20) % 2
    windows = draws.random((20, 4, 50)) / 100
    assert (
        npz(x=windows, y=labels).identity()
        == npz("b.npz", x=windows.reshape(20, -1), y=labels).identity()
    )
    assert npz(x=draws.normal(size=(20, 6, 1, 64)), y=labels).modality == "vectors"

    normalised = draws.normal(size=(20, 3, 8, 12))
    images = npz(x=normalised, y=labels)
    assert images.shape == (3, 8, 12) and "read as images" in images.facts.notes[0]
    pixels, (low, high) = Store.open().prepare(images).train.inputs, images.facts.pixel_range
    restored = low + (high - low) * (pixels / 255)
    np.testing.assert_allclose(restored, normalised[~images.facts.is_test], atol=(high - low) / 500)
    assert npz(options={"treat_as": "vectors"}, x=normalised, y=labels).shape == (288,)


def test_validation_arrays_are_used_and_others_are_named():
    arrays = {f"{s}_{n}": np.arange(k) % 2 for s, k in (("train", 9), ("val", 5)) for n in "xy"}
    assert npz(**arrays).sizes == (9, 5)
    dataset = npz(**arrays, test_x=[0, 1], test_y=[0, 1], ages=[1])
    assert dataset.sizes == (14, 2) and dataset.facts.notes == ["These arrays are not used: ages."]


def test_a_folder_of_archives_may_hold_dictionaries_but_no_code():
    for split, count in (("train", 4), ("test", 2)):
        Path("sites", split).mkdir(parents=True)
        for site in (2, 10):
            data = {"x": np.eye(3)[np.arange(count) % 3] * site, "y": np.arange(count) % 2}
            np.savez_compressed(f"sites/{split}/{site}.npz", data=data)
    given = {"dataset": {"name": "npz", "path": "sites"}, "train": SHORT}
    result = fedcore.run(given)
    assert (result.client_names, result.client_sizes) == (["2", "10"], [4, 4])

    class Maker:
        def __reduce__(self):
            return os.mkdir, ("made",)

    assert b"mkdir" in pickle.dumps(Maker())
    np.savez("sites/train/2.npz", data={"x": Maker()})
    with pytest.raises(UserError, match="mkdir, which is not an array"):
        resolve(given)
    assert not Path("made").exists()


def write_leaf(path, inputs):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    samples = {"x": inputs, "y": [k % 2 for k in range(len(inputs))]}
    Path(path).write_text(json.dumps({"user_data": {"a": samples, "b": samples}}))


@pytest.mark.parametrize("tested", ["test/2024/part", "eval", "val"])
def test_leafs_splits_are_kept_at_any_depth(tested):
    for folder, count in (("train/2024/part", 7), (tested, 3), ("all_data", 10)):
        write_leaf(f"leaf/{folder}/data.json", [[k, 1] for k in range(count)])
    assert Dataset.parse({"name": "leaf", "path": "leaf"}).sizes == (14, 6)


def test_leafs_file_names_are_read_as_images():
    write_leaf("leaf/data.json", [f"{k}.jpg" for k in range(5)])
    with pytest.raises(UserError, match=r"names of image files, and `dataset\.images`"):
        resolve({"dataset": {"name": "leaf", "path": "leaf"}})
    Path("faces").mkdir()
    for k in range(5):
        Image.new("L", (9, 9), 50 * k).save(f"faces/{k}.jpg")
    dataset = resolve({"dataset": {"name": "leaf", "path": "leaf", "images": "faces"}}).dataset
    assert dataset.shape == (3, 32, 32)
    assert dataset.load().inputs[:5, 0, 0, 0].tolist() == [0, 50, 100, 150, 200]


@pytest.mark.slow
def test_a_saved_hugging_face_dataset_is_read_without_its_caches(monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setenv("FEDCORE_DATA", ".")
    rows = datasets.Dataset.from_dict({"text": ["good", "bad"] * 10, "label": [1, 0] * 10})
    rows.save_to_disk("alone")
    datasets.DatasetDict(train=rows, test=rows.select(range(6))).save_to_disk("split")
    datasets.load_from_disk("split").map(lambda row: {"label": 1 - row["label"]})
    assert list(Path("split/train").glob("cache-*"))
    for name, sizes in (("alone", (16, 4)), ("split", (20, 6))):
        data = Store.open().prepare(
            Dataset.parse({"name": "hf", "repository": name, "text": "text"})
        )
        assert (len(data.train.labels), len(data.test.labels)) == sizes
        assert ((data.train.inputs == b"good") == data.train.labels).all()


def test_stretches_that_either_parser_reads_give_the_same_rows_and_lines(monkeypatch):
    lines = visits().to_csv(index=False).splitlines()
    lines[7:7], lines[20] = ["", "# checked"], '2, "9.5","two\nlines",no'
    Path("t.csv").write_text("\n".join(lines))
    whole = table_reader.read_table(Path("t.csv"), "ill", None).cells
    for cells in (4, 8, 12):
        monkeypatch.setattr(table_reader, "_CELLS_AT_A_TIME", cells)
        assert table_reader.read_table(Path("t.csv"), "ill", None).cells.equals(whole)
    assert whole.loc[25].tolist() == ["10", "25.5", "3", "no"] and len(whole) == 30


def test_a_large_table_is_read_once_and_not_again_until_it_changes(monkeypatch):
    readings, load = [], Table.load
    monkeypatch.setattr(Table, "load", lambda self: readings.append(1) or load(self))
    monkeypatch.setattr(survey, "_LARGE_TABLE", 10)
    given = {"dataset": spec_of(visits(33), client="site").dataset.to_dict(), "train": SHORT}
    assert fedcore.run(given).name == resolve(given).name and len(readings) == 1
    spec_of(visits(36), client="site")
    assert sum(fedcore.run(given).client_sizes) == 30 and len(readings) == 2


def test_a_data_frame_and_arrays_give_the_runs_of_their_files():
    options = {"label": "ill", "client": "site"}
    from_file = fedcore.run(
        {"dataset": spec_of(visits(), **options).dataset.to_dict(), "train": SHORT}
    )
    assert (
        fedcore.run({"dataset": {"data": visits()} | options, "train": SHORT}).name
        == from_file.name
    )

    arrays = {"x": np.eye(12), "y": np.arange(12) % 2, "client": np.repeat(["b", "a"], 6)}
    stored = npz(options={"client": "client"}, **arrays)
    result = fedcore.run({"dataset": arrays, "train": SHORT})
    assert result.name == resolve({"dataset": stored.to_dict(), "train": SHORT}).name
    assert result.client_names == ["b", "a"]


def test_the_heart_data_is_flambys(real_data):
    real_data("heart-disease")
    data = Store.open().prepare(Dataset.parse("heart-disease"))
    # The numbers of rows that FLamby's README gives for each hospital.
    assert np.bincount(data.train.owners).tolist() == [199, 172, 30, 85]
    assert np.bincount(data.test.owners).tolist() == [104, 89, 16, 45]
    assert data.difference is None
