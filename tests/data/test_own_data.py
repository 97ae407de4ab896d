"""Tables, folders and archives as users have them."""

import gzip
import io
import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fedcore
from fedcore import UserError
from fedcore.core.dataset import Dataset
from fedcore.data.numbers import parse_number
from fedcore.data.partitions.labels import Shards
from fedcore.data.store import Store
from fedcore.data.table_encoder import TableEncoder
from fedcore.runs.resolve import resolve
from fedcore.util.randomness import torch_seeded
from tests.helpers import played, start
from tests.project import ROOT

ROWS = [
    ("007", "1234.5", "Café", "yes"),
    ("NA", "-0.25", "ward b", "no"),
    ("7", "", "Café", "no"),
    ("007", "12", "", "yes"),
] * 3
CLEAN = "site,dose mg,ward,outcome\n" + "".join(",".join(row) + "\n" for row in ROWS)
VISITS = (ROOT / "examples/visits.csv").read_text(encoding="utf-8")
TABLE = {"name": "table", "path": "t.csv", "label": "outcome", "client": "site"}
SHORT = {"rounds": 2, "epochs": 1}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(content, **options):
    with open("t.csv", "wb") as file:  # noqa: PTH123
        file.write(content if isinstance(content, bytes) else content.encode())
    return Dataset.parse(TABLE | options)


def parquet():
    frame = pd.DataFrame(ROWS, columns=["site", "dose mg", "ward", "outcome"])
    return frame.assign(**{"dose mg": pd.to_numeric(frame["dose mg"])}).to_parquet()


def test_the_clean_table():
    found = table(CLEAN).load()
    assert found.clients[:3] == ["007", "NA", "7"] and found.labels[:2] == ["yes", "no"]
    assert found.columns == [("dose mg", None), ("ward", ["café", "ward b"])]
    np.testing.assert_array_equal(
        found.inputs[:4], [[1234.5, 0], [-0.25, 1], [np.nan, 0], [12, np.nan]]
    )
    assert (table(CLEAN).owners, table(CLEAN).sizes) == (3, (10, 2))


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1234", "1.234").replace("-", "−"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "spaces": CLEAN.replace(",", " , "),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "windows": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "sep=,\nVisits by outcome,,,\nLabel:,outcome\n\n" + CLEAN,
    "empty rows": CLEAN.replace("no\n", "no\n,,,\n\n") + "Exported on Monday\n",
    "headers": CLEAN.replace("site,dose mg,ward,outcome", " SITE,Dose_mg ,Ward,Outcome"),
    "joined files": CLEAN.replace("7,,Café,no\n", "7,,Café,no\nsite,dose mg,ward,outcome\n"),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "spellings": CLEAN.replace("yes", "Ｙes.", 1).replace(",,", ",N/A,").replace("007", '="007"'),
    "row numbers": pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False).to_csv(),
    "other order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "units": re.sub(r"(\d),(C|w|,)", r"\1 mg,\2", CLEAN).replace("7 mg,,", "7,,"),
    "padded with zeros": CLEAN.encode() + bytes(30),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_run_as_the_clean_file(form):
    clean = resolve({"dataset": table(CLEAN).to_dict()}).name
    assert resolve({"dataset": table(FORMS[form]).to_dict()}).name == clean
    assert resolve({"dataset": table(CLEAN.replace("12,", "13,")).to_dict()}).name != clean


def wards(first, second):
    return VISITS.replace("cardiology", first).replace("general", second)


# Recorded with the first release. If one changes, users' finished runs are trained again.
RELEASED = {
    "clean": (CLEAN, "site", "a29fa1684f504a4e", "a8cd0c63ee"),
    "a pound sign": (
        CLEAN.replace("1234.5", "£1234.5").replace("é", "e").encode("cp1252"),
        "site",
        "a29fa1684f504a4e",
        "a8cd0c63ee",
    ),
    "visits": (VISITS, "hospital", "52ab96acfa24ab89", "e1f76f9edd"),
    "visits, windows": (VISITS.encode("cp1252"), "hospital", "52ab96acfa24ab89", "e1f76f9edd"),
    "visits, utf-16": (VISITS.encode("utf-16-be"), "hospital", "52ab96acfa24ab89", "e1f76f9edd"),
    "visits, danish": (
        wards("Ålborg", "København").encode("cp1252"),
        "hospital",
        "09b7547331155a98",
        "310979ad9c",
    ),
}


@pytest.mark.parametrize("file", RELEASED)
def test_a_table_keeps_its_released_fingerprint_and_run_name(file):
    content, client, fingerprint, name = RELEASED[file]
    spec = resolve({"dataset": table(content, client=client).to_dict()})
    assert spec.dataset.facts.fingerprint.startswith(fingerprint)
    assert spec.name == f"table_fedavg_s0_{name}"


MIXED_ENCODINGS = CLEAN.encode() + "7,1,é,no\n".encode("cp1252")
AMBIGUOUS = CLEAN.replace("1234.5", '"1,234"').replace("-0.25", "3")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (AMBIGUOUS, {}, "line 2: '1,234' in 'dose mg' may be a fraction or thousands"),
        (CLEAN.replace("12,", "<5,", 1), {}, "line 5: '<5' is not a number"),
        (CLEAN.replace("-0.25", '"-0,25"'), {}, "is not a number like the others"),
        (CLEAN.replace("1234.5", "1234,5", 1), {}, "line 2 has 5 cells and the header 4"),
        (CLEAN.replace("ward b,", "", 1), {}, "line 3 has 3 cells"),
        (CLEAN.replace("ward b", '"ward b', 1), {}, "line 3"),
        (
            CLEAN.replace("ward b", '"ward b', 1).replace("7,,Café", '7,,6" tall', 1),
            {},
            "line 3 opens",
        ),
        (CLEAN.replace("yes", "+").replace("no", "-"), {}, "list it in `dataset.not_missing`"),
        (CLEAN.replace("NA,", ",", 1), {}, "line 3 has no 'site'"),
        (CLEAN + "Total,99,,6\n", {}, "line 14 looks like a total"),
        (CLEAN.replace("ward,", "Outcome,"), {}, "two columns are called 'outcome'"),
        (CLEAN.replace("yes", "no"), {}, "needs two classes"),
        (CLEAN, {"label": "outcom"}, "no header has the column 'outcom'; did you mean 'outcome'"),
        (CLEAN, {"client": "sit"}, "dataset.client: .*did you mean 'site'"),
        (CLEAN, {"path": "absent.csv"}, "there is no absent.csv"),
        (MIXED_ENCODINGS, {"encoding": "utf-8"}, "line 14 is not utf-8"),
        (CLEAN, {"encoding": "ansi-8"}, "dataset.encoding: unknown name 'ansi-8'"),
        (bytes(range(256)), {}, "does not look like text; .*`dataset.encoding`"),
        (b"PK\3\4", {}, "save the table as CSV"),
        (b"", {}, "no header"),
        (
            "site,id,outcome\n" + "".join(f"a,p{k},{k % 2}\n" for k in range(50)),
            {},
            "dataset.ignore",
        ),
        ("site,x,outcome\n" + "".join(f"a,1,{k / 7}\n" for k in range(50)), {}, "measurements"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_ambiguous_or_wrong_is_named(content, options, message):
    with pytest.raises(UserError, match=message):
        resolve({"dataset": table(content, **options).to_dict()})


@pytest.mark.parametrize(
    ("encoding", "ward", "options"),
    [
        ("utf-8", "łódź", {}),
        ("utf-16", "外科", {}),
        ("cp1252", "niño", {}),
        ("cp1252", "göteborg ½ zürich", {}),
        ("cp932", "循環器内科", {"encoding": "cp932"}),
        ("cp1250", "łódź", {"encoding": "cp1250"}),
    ],
)
def test_the_encoding_is_detected_or_given_and_is_reported(encoding, ward, options):
    content = CLEAN.replace("Café", ward).encode(encoding)
    for dataset in (table(content, **options), Dataset.parse(TABLE | options)):  # read, then cached
        assert ward in dict(dataset.facts.columns)["ward"]
        assert dataset.provenance() == {"encoding": encoding}


def test_the_result_says_which_encoding_was_read():
    result = fedcore.run({"dataset": table(CLEAN.encode("cp1252")).to_dict(), "train": SHORT})
    assert result.provenance["encoding"] == "cp1252"
    assert table(parquet()).provenance() == {}


def test_a_guessed_encoding_gets_a_footnote_and_a_given_one_renames_no_run():
    note = "t.csv is not UTF-8 and is read as cp1252; see `encoding`."
    assert resolve({"dataset": table(MIXED_ENCODINGS).to_dict()}).caveats == [note]
    guessed = resolve({"dataset": table(FORMS["windows"]).to_dict()})
    given = resolve({"dataset": table(FORMS["windows"], encoding="cp1252").to_dict()})
    assert (guessed.caveats, given.caveats, given.name) == ([note], [], guessed.name)


def test_facts_that_the_first_release_cached_still_open():
    stored = ["text", [], ["0", "1"], [40, 2], 0, "3fa8", [], [], []]
    dataset = Dataset.parse({"name": "hf", "repository": "lab/reviews", "text": "words"})
    assert dataset.knowing(stored).sizes == (40, 2)


def test_a_test_table_may_differ_in_column_order_and_encoding(tmp_path):
    (tmp_path / "test.csv").write_text("outcome;ward;site;dose mg\nno;Café;7;2,5 mg\n", "utf-16")
    found = table(FORMS["units"].replace(".", "").replace("-0", "-"), test="test.csv").load()
    assert found.inputs[-1].tolist() == [2.5, 0] and found.test.tolist() == [False] * 12 + [True]
    assert found.encoding == "utf-8 and utf-16"


def test_a_class_of_one_sample_gets_a_footnote():
    notes = resolve({"dataset": table(CLEAN.replace("yes", "yse", 1)).to_dict()}).caveats
    assert notes == ["The class 'yse' has one sample."]


def test_a_row_that_holds_the_labels_heading_is_no_header():
    frame = pd.DataFrame({"site": "a", "x": range(9), "outcome": ["stay", "outcome", "stay"] * 3})
    found = table(frame.to_csv()).load()
    assert found.columns == [("x", None)] and len(found.labels) == 9


def test_a_text_may_span_lines():
    assert (
        table(CLEAN.replace("ward b", '"one, two,\nthree, four,\nfive"'), text="ward")
        .load()
        .inputs[1]
        .count("\n")
        == 2
    )


def test_options_settle_what_is_ambiguous():
    assert table(AMBIGUOUS, decimal=",").load().inputs[0, 0] == 1.234
    assert table(AMBIGUOUS, decimal=".").load().inputs[0, 0] == 1234
    assert np.isnan(table(CLEAN.replace("12,", "<5,"), missing="<5").load().inputs[3, 0])
    assert table(CLEAN, categorical="Dose mg", ignore="ward").load().columns == [
        ("dose mg", ["-0.25", "12", "1234.5"])
    ]
    assert resolve({"dataset": table(CLEAN + "7,1,Café,\n").to_dict()}).caveats == [
        "Rows without a label are left out of t.csv: 1."
    ]


@given(st.floats(-1e12, 1e12), st.sampled_from(["{!r}", "{:,.3f}", "{:.4e}", "${:.2f}"]))
def test_a_number_is_read_as_python_reads_it(value, form):
    text = form.format(value)
    expected = float(text.replace(",", "").replace("$", ""))
    assert parse_number(text, ".") == expected
    assert parse_number(text.translate(str.maketrans(".,", ",.")), ",") == expected


@given(st.text(max_size=60) | st.text(',;"\n\r1a.', max_size=60))
def test_any_text_is_read_or_refused_in_words(text):
    try:
        assert resolve({"dataset": table(CLEAN[:25] + "\n" + text + CLEAN[25:]).to_dict()}).name
    except UserError as error:
        assert "t.csv" in str(error)


def test_the_encoding_is_fitted_on_the_training_rows():
    columns = [("dose", None), ("ward", ["a", "b", "c"]), ("constant", None)]
    encoder = TableEncoder(columns, np.array([[1, 0, 5], [3, 2, 5], [np.nan, 2, 5]]))
    found = encoder(np.array([[4, 2, 9], [np.nan, 1, 5], [2, np.nan, 5]]))
    assert found.tolist() == [[2, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert encoder.described()[::3] == [
        {"column": "dose", "mean": 2, "deviation": 1},
        {"column": "ward", "equals": "c"},
    ]


@pytest.mark.parametrize("protocol", ["atr", "pfl"])
def test_test_rows_change_no_weight(protocol):
    lines = VISITS.splitlines(keepends=True)

    def weights(test):
        with open("test.csv", "w", encoding="utf-8") as file:  # noqa: PTH123
            file.write(lines[0] + test * 9)
        dataset = table("".join(lines), client="hospital", test="test.csv").to_dict()
        return played(start({"protocol": protocol, "dataset": dataset}), 2).server.weights

    assert torch.equal(
        weights("007,50,37,general,no,home\n"), weights("007,900,,a new ward,,home\n")
    )


def test_a_table_learns_with_a_client_for_each_id():
    dataset = {
        "name": "csv",
        "path": ROOT / "examples/visits.csv",
        "label": "Outcome",
        "client": "hospital",
    }
    result = fedcore.run({"dataset": dataset, "train": {"rounds": 10}})
    assert len(result.client_sizes) == 6 and result.spec["model"]["name"] == "mlp"
    assert result.metrics["accuracy"] > 70  # 62 % go home


def test_shards_give_each_client_few_classes():
    labels = np.repeat(np.arange(10), 12)
    clients = Shards(clients=10).assign(labels, 0).clients
    assert sorted(np.concatenate(clients)) == list(range(120))
    assert all(len(rows) == 12 and len(set(labels[rows])) <= 2 for rows in clients)


def write_images(tmp_path, groups):
    for group in groups:
        for name, grey in (("Cat", 0), ("dog", 200)):
            (folder := tmp_path / "images" / group / name).mkdir(parents=True)
            Image.new("L", (9, 12), grey).save(folder / "a.PNG")
            Image.new("RGBA", (8, 8), (grey, grey, grey, 255)).save(folder / "b.png")
            Image.new("RGB", (20, 8), (grey,) * 3).save(folder / "c.JPG", "jpeg")
            Image.fromarray(np.full((8, 8), grey * 257, np.uint16)).save(folder / "d.png")
            for stray in ("Thumbs.db", ".DS_Store", "._a.png", "notes.txt"):
                (folder / stray).write_text("not an image")
    Image.new("L", (8, 8)).save(tmp_path / "images/logo.png")
    return {"name": "image-folder", "path": "images", "size": 8}


def test_an_image_folder_tolerates_strays_and_any_mode(tmp_path):
    found = Dataset.parse(write_images(tmp_path, ["train", "test"])).load()
    assert (
        found.labels == (["cat"] * 4 + ["dog"] * 4) * 2 and found.test == [True] * 8 + [False] * 8
    )
    assert [np.unique(image).tolist() for image in found.inputs[:8]] == [[0]] * 4 + [[200]] * 4


def test_the_level_above_the_classes_is_a_client_or_a_domain(tmp_path):
    folder = write_images(tmp_path, ["007", "NA", "é &"])
    spec = {"model": "linear", "train": SHORT}
    with pytest.raises(UserError, match=r"set `dataset\.by` to client or domain"):
        resolve(spec | {"dataset": folder})
    assert len(fedcore.run(spec | {"dataset": folder | {"by": "client"}}).client_sizes) == 3
    domains = spec | {"dataset": folder | {"by": "domain"}}
    result = fedcore.run(domains)
    assert {"accuracy/007", "accuracy/NA", "accuracy/é &"} < set(result.metrics)
    assert resolve(result.spec).name == result.name
    assert sum(result.client_sizes) == 20  # all but the test's 4
    own = fedcore.run(domains | {"protocol": "pfl"})
    assert sum(own.per_client["test-size"]) == 4
    (tmp_path / "images/007").rename(tmp_path / "images/008")
    assert resolve(domains).name != result.name
    assert "out-client-accuracy" in fedcore.run(domains | {"partition": {"held_out": "NA"}}).metrics


def test_class_folders_keep_their_order_and_their_differences(tmp_path):
    for names, expected in ((["10", "2"], ["2", "10"]), (["a", "A"], ["A", "a"])):
        for split, name in itertools.product(("seg_train", "seg_test"), names):
            (folder := tmp_path / names[0] / split / name).mkdir(parents=True)
            Image.new("L", (8, 8)).save(folder / "a.png")
        facts = Dataset.parse({"name": "image-folder", "path": names[0]}).facts
        assert (list(facts.classes), list(facts.sizes)) == (expected, [2, 2])


def test_npz_takes_images_in_either_layout_and_vectors():
    pixels, labels = (
        np.random.default_rng(0).integers(256, size=(20, 3, 8, 9), dtype=np.uint8),
        np.arange(20) % 2,
    )
    np.savez("a.npz", X=pixels, y=labels, who=np.repeat(["007", "7"], 10))
    np.savez("b.npz", images=pixels.transpose(0, 2, 3, 1) / 255, labels=np.eye(2)[labels])
    first, second = (Dataset.parse({"name": "npz", "path": name}) for name in ("a.npz", "b.npz"))
    assert first.identity() == second.identity() and first.shape == (3, 8, 9)
    assert Dataset.parse(first.to_dict() | {"client": "who"}).owners == 2

    np.savez("c.npz", x=np.eye(20), y=labels + 5, x_test=np.eye(20)[:3], y_test=[5, 6, 5])
    vectors = Dataset.parse({"name": "npz", "path": "c.npz"})
    assert (vectors.sizes, vectors.facts.classes, vectors.modality) == (
        (20, 3),
        ["5", "6"],
        "vectors",
    )
    np.savez("d.npz", x=np.array([range(2), None] * 5, object), y=[0, 1] * 5)
    with pytest.raises(UserError, match=r"d\.npz: cannot be read"):
        resolve({"dataset": {"name": "npz", "path": "d.npz"}})


def test_leaf_keeps_each_users_own_test_samples(tmp_path):
    for split, count in (("train", 8), ("test", 3), ("all_data", 11)):
        (tmp_path / "leaf" / split).mkdir(parents=True)
        users = {
            u: {"x": [[k % 2] * 64 for k in range(count)], "y": [k % 2 for k in range(count)]}
            for u in "abc"
        }
        (tmp_path / "leaf" / split / "data.json").write_text(json.dumps({"user_data": users}))
    dataset = {"name": "leaf", "path": "leaf", "image": [8, 8]}
    result = fedcore.run({"protocol": "pfl", "dataset": dataset, "train": SHORT})
    assert result.client_sizes == [6] * 3 and result.per_client["test-size"] == [3] * 3
    assert result.spec["model"]["name"] == "cnn"


@pytest.mark.slow
def test_a_torchvision_dataset_by_name(real_data, monkeypatch):
    root = real_data("usps")
    ours = Store.open().prepare(Dataset.parse("usps"))
    monkeypatch.setenv("FEDCORE_DATA", str(root / "usps"))
    dataset = {"name": "torchvision", "source": "usps", "size": 16}
    result = fedcore.run({"dataset": dataset, "model": "linear", "train": SHORT})
    theirs = Store.open().prepare(resolve(result.spec).dataset)
    assert sum(result.client_sizes) == 7291 and np.array_equal(theirs.labels, ours.labels)
    assert np.abs(theirs.test.inputs.astype(int) - ours.test.inputs).max() <= 1  # it rounds down
    with pytest.raises(UserError, match="has no class 11"):  # known only once it is read
        fedcore.run({"dataset": dataset, "attack": {"name": "backdoor", "target": 11}})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dataset": {"name": "torchvision", "source": "KMNIS"}}, "did you mean 'kmnist'"),
        ({"dataset": {"name": "torchvision", "source": "KMNIST"}}, "could not get KMNIST"),
        ({"dataset": {"name": "hf", "repository": "../up"}}, "dataset.repository"),
        (
            {"dataset": "optdigits", "model": {"name": "torchvision", "source": "resnet_18"}},
            "resnet18",
        ),
    ],
)
def test_a_librarys_unknown_names(given, message):
    with pytest.raises(UserError, match=message):
        fedcore.run(given)


def test_a_torchvision_model_by_name_exports_into_torchvisions_own_class():
    import torchvision

    model = {"name": "torchvision", "source": "shufflenet_v2_x0_5", "size": 32}
    train = {"rounds": 1, "steps": 1, "batch_size": 4}
    spec = {"dataset": "optdigits", "model": model, "partition": {"clients": 2}, "train": train}
    result = fedcore.run(spec, "run")
    theirs = torchvision.models.shufflenet_v2_x0_5(num_classes=10).eval()
    theirs.load_state_dict(fedcore.load_model("run").state_dict())
    test = start(spec).server.federation.test
    logits = theirs(test.source.take(torch.from_numpy(test.rows)).expand(-1, 3, -1, -1))
    loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(test.labels))
    assert loss.item() == pytest.approx(result.metrics["loss"], rel=1e-5)


@pytest.mark.slow
def test_a_hugging_face_dataset_and_classifier_by_name(tmp_path, monkeypatch):
    pytest.importorskip("datasets")
    transformers = pytest.importorskip("transformers")
    monkeypatch.setenv("FEDCORE_DATA", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    (data := tmp_path / "lab/reviews").mkdir(parents=True)
    for split, labels in (("train", [1, 0] * 20), ("validation", [1, 0]), ("test", [-1] * 4)):
        texts = ["good" if label else "bad film" for label in labels]
        pd.DataFrame({"words": texts, "label": labels}).to_parquet(data / f"{split}.parquet")
    config = transformers.DistilBertConfig(
        vocab_size=8, dim=8, n_layers=1, n_heads=2, hidden_dim=8, initializer_range=0.3
    )
    with torch_seeded((0, "stand-in"), torch.device("cpu")):
        transformers.DistilBertModel(config).save_pretrained(tmp_path / "lab/small")
    (tmp_path / "lab/small/vocab.txt").write_text(
        "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad\nfilm"
    )
    spec = {
        "dataset": {"name": "hugging-face", "repository": "lab/reviews", "text": "words"},
        "model": {"name": "hugging-face", "repository": "lab/small"},
        "partition": {"name": "iid", "clients": 2},
        "train": {"rounds": 8, "epochs": 3, "lr": 0.05},
    }
    assert len(Store.open().prepare(resolve(spec).dataset).test.labels) == 2
    assert fedcore.run(spec).history[-1]["accuracy"] == 100
    pd.read_parquet(data / "train.parquet")[:30].to_parquet(data / "train.parquet")
    assert len(Store.open().prepare(resolve(spec).dataset).train.labels) == 30
