"""Small stand-ins for the downloadable datasets, packed and laid out as upstream's archives are.

`python -m tests.stand_ins FOLDER [names]` writes them, and FOLDER then serves as `$FEDCORE_DATA`.
The content is made up, and just large enough for the papers' default partitions. Nothing here uses
fedcore's code, so a reader that takes these files has not merely agreed with itself.
"""

import argparse
import bz2
import gzip
import io
import json
import pickle
import struct
import tarfile
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import sparse
from scipy.io import savemat

# The first half of the words goes with the label 0, and the second half with the label 1.
WORDS = ["bad", "sad", "dull", "poor", "good", "happy", "fine", "great"]


def write_zip(path, members):
    """Like the usual tools, it gives each folder an entry of its own."""
    parents = {parent for name in members for parent in Path(name).parents[:-1]}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for parent in sorted(parents):
            archive.writestr(f"{parent}/", b"")
        for name, content in members.items():
            archive.writestr(name, content)


def write_tar(path, members):
    """The members come in no order, as `tar` stores them in that of the file system."""
    names = np.random.default_rng(0).permutation(list(members)).tolist()
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}):
            header = tarfile.TarInfo(str(parent))
            header.type, header.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(header)
        for name in names:
            header = tarfile.TarInfo(name)
            header.size = len(members[name])
            archive.addfile(header, io.BytesIO(members[name]))


def blocky_images(labels, channels, side, seed):
    """Images (n, channels, side, side) of 4 x 4 blocks: the class's own pattern, with noise."""
    patterns = np.random.default_rng(0).integers(192, size=(200, channels, 4, 4))
    noise = np.random.default_rng([1, seed]).integers(64, size=(len(labels), channels, 4, 4))
    blocks = (patterns[labels] + noise).astype(np.uint8)
    return blocks.repeat(side // 4, axis=2).repeat(side // 4, axis=3)


def labelled_images(count, classes, channels, side, seed):
    labels = np.random.default_rng([2, seed]).permutation(count) % classes
    return blocky_images(labels, channels, side, seed), labels


def image_file(label, side, seed, kind="jpeg"):
    file = io.BytesIO()
    Image.fromarray(blocky_images([label], 3, side, seed)[0].transpose(1, 2, 0)).save(file, kind)
    return file.getvalue()


def image_tree(pattern, groups, classes, each, side):
    """The members of an archive, named by a pattern with {group}, {name} and {number}."""
    members = {}
    for group in groups:
        for label, name in enumerate(classes):
            for number in range(1, each + 1):
                path = pattern.format(group=group, name=name, number=number)
                kind = "png" if path.endswith(".png") else "jpeg"
                members[path] = image_file(label, side, len(members), kind)
    return members


def write_idx(folder, seed):
    for prefix, count in (("train", 3000), ("t10k", 200)):
        images, labels = labelled_images(count, 10, 1, 28, seed + count)
        files = {
            "images-idx3": struct.pack(">IIII", 2051, count, 28, 28) + images.tobytes(),
            "labels-idx1": struct.pack(">II", 2049, count) + labels.astype(np.uint8).tobytes(),
        }
        for stem, content in files.items():
            (folder / f"{prefix}-{stem}-ubyte.gz").write_bytes(gzip.compress(content, 1, mtime=0))


def write_usps(folder):
    values = [f"{pixel / 127.5 - 1:.6f}" for pixel in range(256)]
    for name, count in (("usps.bz2", 2000), ("usps.t.bz2", 200)):
        images, labels = labelled_images(count, 10, 1, 16, count)
        lines = []
        for pixels, label in zip(images.reshape(count, -1).tolist(), labels, strict=True):
            cells = " ".join(f"{index}:{values[pixel]}" for index, pixel in enumerate(pixels, 1))
            lines.append(f"{label + 1} {cells} \n")
        (folder / name).write_bytes(bz2.compress("".join(lines).encode(), 1))


def write_svhn(folder):
    """The rules that take SVHN as a proxy ask for 5,000 training images."""
    for name, count in (("train", 5200), ("test", 200)):
        images, labels = labelled_images(count, 10, 3, 32, count)
        labels = np.where(labels == 0, 10, labels).astype(np.uint8)
        content = {"X": images.transpose(2, 3, 1, 0), "y": labels[:, None]}
        savemat(folder / f"{name}_32x32.mat", content, do_compression=True)


def write_syn(folder):
    """Kaggle calls every download archive.zip. This one holds all of its images twice."""
    pattern = "synthetic_digits/{group}/{name}/{name}_{number:05}.jpg"
    members = image_tree(pattern, ["imgs_train"], range(10), 40, 48)
    members |= image_tree(pattern, ["imgs_valid"], range(10), 5, 48)
    second_copy = {f"data/{name}": content for name, content in members.items()}
    write_zip(folder / "archive.zip", second_copy | members)


def write_cifar_10(folder):
    members = {"readme.html": b"<meta>", "batches.meta.txt": b"airplane\nautomobile\n"}
    for seed, stem in enumerate([*(f"data_batch_{k}" for k in range(1, 6)), "test_batch"]):
        images, labels = labelled_images(1000, 10, 3, 32, seed)
        records = np.column_stack([labels.astype(np.uint8), images.reshape(1000, -1)])
        members[f"{stem}.bin"] = records.tobytes()
    members = {f"cifar-10-batches-bin/{name}": content for name, content in members.items()}
    write_tar(folder / "cifar-10-binary.tar.gz", members)


def write_cifar_100(folder):
    members = {"coarse_label_names.txt": b"aquatic_mammals\n", "fine_label_names.txt": b"apple\n"}
    for stem, count in (("train", 2000), ("test", 200)):
        images, labels = labelled_images(count, 100, 3, 32, count)
        coarse_and_fine = np.column_stack([labels // 5, labels]).astype(np.uint8)
        members[f"{stem}.bin"] = np.hstack([coarse_and_fine, images.reshape(count, -1)]).tobytes()
    members = {f"cifar-100-binary/{name}": content for name, content in members.items()}
    write_tar(folder / "cifar-100-binary.tar.gz", members)


def write_tiny_imagenet(folder):
    classes = [f"n{1443537 + label:08}" for label in range(200)]
    members = image_tree("{group}/{name}/images/{name}_{number}.JPEG", ["train"], classes, 5, 64)
    answers = []
    for number, label in enumerate(np.random.default_rng(0).permutation(200)):
        name = classes[label]
        members[f"train/{name}/{name}_boxes.txt"] = f"{name}_1.JPEG\t0\t0\t63\t63\n"
        members[f"val/images/val_{number}.JPEG"] = image_file(label, 64, len(members))
        answers.append(f"val_{number}.JPEG\t{name}\t0\t0\t63\t63\n")
    members["val/val_annotations.txt"] = "".join(answers)
    members["test/images/test_0.JPEG"] = image_file(0, 64, 0)
    members["wnids.txt"] = "\n".join(reversed(classes))
    members["words.txt"] = "n00001740\tentity\n"
    members = {f"tiny-imagenet-200/{name}": content for name, content in members.items()}
    write_zip(folder / "tiny-imagenet-200.zip", members)


def write_github_archive(folder, repository, commit, members):
    """GitHub wraps a repository's files in a folder that is named after it and the commit."""
    members = members | {"README.md": f"# {repository}\n"}
    wrapped = {f"{repository}-{commit}/{name}": content for name, content in members.items()}
    write_zip(folder / f"{commit}.zip", wrapped)


def write_office_caltech(folder):
    classes = ["backpack", "bike", "calculator", "headphones", "keyboard", "laptop", "monitor"]
    classes += ["mouse", "mug", "projector"]
    domains = ["amazon", "caltech10", "dslr", "webcam"]
    members = image_tree("images/{group}/{name}/frame_{number:04}.jpg", domains, classes, 10, 64)
    for domain in domains:
        members[f"features/surf/{domain}.mat"] = b"MATLAB 5.0 MAT-file"
    commit = "01532fd8d1c7140f4836f6877fac8f80fd0bebfa"
    write_github_archive(folder, "OfficeCaltechDomainAdaptation", commit, members)


def write_pacs(folder):
    classes = ["dog", "elephant", "giraffe", "guitar", "horse", "house", "person"]
    domains = ["art_painting", "cartoon", "photo"]
    members = image_tree("PACS/{group}/{name}/pic_{number:03}.jpg", domains, classes, 12, 64)
    members |= image_tree("PACS/{group}/{name}/{number}.png", ["sketch"], classes, 12, 64)
    commit = "d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8"
    write_github_archive(folder, "Homework3-PACS", commit, members)


def write_office31(folder):
    classes = [f"object_{label:02}" for label in range(31)]
    pattern = "{group}/images/{name}/frame_{number:04}.jpg"
    members = image_tree(pattern, ["amazon", "dslr", "webcam"], classes, 3, 64)
    write_tar(folder / "domain_adaptation_images.tar.gz", members)


def write_office_home(folder):
    classes = [f"Object_{label:02}" for label in range(65)]
    domains = ["Art", "Clipart", "Product", "Real World"]
    members = image_tree("{group}/{name}/{number:05}.jpg", domains, classes, 3, 64)
    members |= {"ImageInfo.csv": "Art/Object_00/00001.jpg\n", "imagelist.txt": ""}
    members = {f"OfficeHomeDataset_10072016/{name}": content for name, content in members.items()}
    write_zip(folder / "OfficeHomeDataset_10072016.zip", members)


def leaf_shard(users):
    """LEAF's JSON, from each user's inputs and labels."""
    return json.dumps(
        {
            "users": list(users),
            "num_samples": [len(labels) for _, labels in users.values()],
            "user_data": {name: {"x": x, "y": y} for name, (x, y) in users.items()},
        }
    )


def write_femnist(folder):
    """Two files of 100 writers. Unlike LEAF's own, FederatedScope's pixels run from 0 to 255."""
    members = {}
    for shard in range(2):
        writers = {}
        for writer in range(100 * shard, 100 * shard + 100):
            labels = np.random.default_rng(writer).integers(62, size=10)
            pixels = blocky_images(labels, 1, 28, writer).reshape(10, -1)
            writers[f"f{writer:04}_14"] = pixels.tolist(), labels.tolist()
        members[f"all_data/all_data_{shard}.json"] = leaf_shard(writers)
    write_zip(folder / "femnist_all_data.zip", members)


def labelled_sentences(count, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=count)
    places = 4 * labels[:, None] + random.integers(4, size=(count, 3))
    sentences = [f"A {WORDS[a]}, {WORDS[b]} and {WORDS[c]} day." for a, b, c in places]
    return list(zip(sentences, labels.tolist(), strict=True))


def write_twitter(folder):
    """The paper's 13,203 users, most of whom wrote one tweet. embs.json is not a file of users."""
    counts = np.random.default_rng(0).geometric(0.55, size=13_203)
    tweets = iter(labelled_sentences(counts.sum(), 0))
    users = {}
    for number, count in enumerate(counts):
        name, own = f"user{number}", [next(tweets) for _ in range(count)]
        about = ["1467810369", "Mon Apr 06 22:19:45 PDT 2009", "NO_QUERY", name]
        users[name] = [[*about, text, "training"] for text, _ in own], [label for _, label in own]
    embeddings = {"vocab": WORDS, "emba": np.eye(len(WORDS) + 1, 300).tolist()}
    members = {"all_data/all_data.json": leaf_shard(users), "embs.json": json.dumps(embeddings)}
    write_zip(folder / "twitter_all_data.zip", members)


def write_glove(folder):
    words, members = ["the", ",", ".", '"', "#", "a", "and", "day", "naïve", *WORDS], {}
    for size in (50, 100, 200, 300):
        vectors = np.random.default_rng(size).normal(size=(len(words), size)).round(5)
        lines = (" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True))
        members[f"glove.6B.{size}d.txt"] = "\n".join(lines) + "\n"
    write_zip(folder / "glove.6B.zip", members)


def write_cola(folder):
    members = {"CoLA/test.tsv": "index\tsentence\n0\tA day.\n"}
    for name, count in (("train", 1500), ("dev", 300)):
        rows = labelled_sentences(count, count)
        lines = (f"gj04\t{label}\t{'' if label else '*'}\t{text}\n" for text, label in rows)
        members[f"CoLA/{name}.tsv"] = "".join(lines)
    members["CoLA/original/raw/in_domain_train.tsv"] = "gj04\t1\t\tA day.\n"
    write_zip(folder / "CoLA.zip", members)


def write_sst_2(folder):
    members = {"SST-2/test.tsv": "index\tsentence\n0\ta day .\n"}
    for name, count in (("train", 1500), ("dev", 300)):
        lines = (f"{text.lower()} \t{label}\n" for text, label in labelled_sentences(count, count))
        members[f"SST-2/{name}.tsv"] = "sentence\tlabel\n" + "".join(lines)
    members["SST-2/original/README.txt"] = "Stanford Sentiment Treebank\n"
    write_zip(folder / "SST-2.zip", members)


def write_planetoid(folder, words, classes, nodes):
    """Nodes beyond the paper's quotas for training and validation are the test, hence so many."""
    random = np.random.default_rng(nodes)
    labels = np.arange(nodes) % classes
    columns = 20 * labels[:, None] + random.integers(40, size=(nodes, 5))
    cells = np.ones(columns.size, np.float32), (np.arange(nodes).repeat(5), columns.ravel())
    features = sparse.csr_matrix(cells, shape=(nodes, words))
    one_hot = np.eye(classes, dtype=np.int32)[labels]
    neighbours = defaultdict(list)
    for node in range(nodes):
        # Stars of 50 nodes are communities that Louvain finds at once.
        if (centre := node - node % 50) != node:
            neighbours[node].append(centre)
            neighbours[centre].append(node)
    known = nodes - 1000
    tested = known + random.permutation(1000)
    content = {
        "x": features[: 20 * classes],
        "y": one_hot[: 20 * classes],
        "allx": features[:known],
        "ally": one_hot[:known],
        "tx": features[tested],
        "ty": one_hot[tested],
        "graph": neighbours,
    }
    for kind, value in content.items():
        (folder / f"ind.{folder.name}.{kind}").write_bytes(pickle.dumps(value, protocol=2))
    (folder / f"ind.{folder.name}.test.index").write_text("".join(f"{node}\n" for node in tested))


def rating_lines(users, items, separator, half_stars=False):
    """Each user rates 20 items. The items' numbers have gaps, as upstream's do."""
    random, lines = np.random.default_rng(users), []
    for user in range(users):
        for item in range(20 * user, 20 * user + 20):
            stars = random.integers(1, 11) / 2 if half_stars else random.integers(1, 6)
            cells = (user + 1, 1 + 2 * (item % items), f"{stars:g}", 978300760)
            lines.append(separator.join(map(str, cells)) + "\n")
    return "".join(lines)


def write_movielens_100k(folder):
    ratings = rating_lines(200, 300, "\t")
    members = {"u.data": ratings, "u1.base": ratings[:500], "u.item": "1|Film\n", "README": ""}
    write_zip(folder / "ml-100k.zip", {f"ml-100k/{name}": text for name, text in members.items()})


def write_movielens_1m(folder):
    members = {"movies.dat": "1::Film (1995)::Drama\n", "users.dat": "1::F::1::10::48067\n"}
    members |= {"ratings.dat": rating_lines(1000, 300, "::"), "README": ""}
    write_zip(folder / "ml-1m.zip", {f"ml-1m/{name}": text for name, text in members.items()})


def write_movielens_10m(folder):
    members = {"movies.dat": "1::Film (1995)::Drama\n", "tags.dat": "15::4973::good::1215184630\n"}
    members |= {"ratings.dat": rating_lines(1000, 1000, "::", half_stars=True), "README.html": ""}
    write_zip(folder / "ml-10m.zip", {f"ml-10M100K/{name}": text for name, text in members.items()})


def write_gsm8k(folder):
    for name, count in (("train", 100), ("test", 20)):
        rows = (
            {
                "question": f"A shelf holds {k} books and gets {count} more. How many are there?",
                "answer": f"There are <<{k}+{count}={k + count}>>{k + count}.\n#### {k + count}",
            }
            for k in range(count)
        )
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def write_svamp(folder):
    rows = [
        {
            "Body": f"A box holds {k} pens, and 2 are taken",
            "Question": "How many are left?",
            "Equation": f"( {k}.0 - 2.0 )",
            "Answer": k - 2.0,
        }
        for k in range(2, 32)
    ]
    (folder / "SVAMP.json").write_text(json.dumps(rows, indent=4))


def deductions(count, proved):
    rows = []
    for number in range(count):
        quality, denial = WORDS[number % len(WORDS)], "not " * (number % 2)
        proof = ["Rex is a wumpus.", f"Wumpuses are {denial}{quality}."]
        row = {
            "context": " ".join(reversed(proof)),
            "question": f"Is the following statement true or false? Rex is {quality}.",
            "options": ["A) True", "B) False"],
            "answer": "AB"[number % 2],
        }
        rows.append(
            row | {"explanation": [*proof, f"Rex is {denial}{quality}."]} if proved else row
        )
    return json.dumps(rows, indent=2)


def write_prontoqa(folder):
    (folder / "dev.json").write_text(deductions(100, proved=True))


def write_proofwriter(folder):
    for name, count in (("train", 60), ("dev", 20), ("test", 20)):
        (folder / f"{name}.json").write_text(deductions(count, proved=False))


def write_heart_disease(folder):
    for seed, name in enumerate(("cleveland", "hungarian", "switzerland", "va")):
        rows = np.random.default_rng(seed).integers(1, 3, size=(60, 14)).astype(str)
        rows[:, -1], rows[::7, 4], rows[::2, 11] = np.arange(60) % 3, "?", "?"
        np.savetxt(folder / f"processed.{name}.data", rows, "%s", ",")


WRITERS = {
    "mnist": partial(write_idx, seed=0),
    "fashion-mnist": partial(write_idx, seed=1),
    "usps": write_usps,
    "svhn": write_svhn,
    "syn": write_syn,
    "cifar-10": write_cifar_10,
    "cifar-100": write_cifar_100,
    "tiny-imagenet": write_tiny_imagenet,
    "office-caltech": write_office_caltech,
    "pacs": write_pacs,
    "office31": write_office31,
    "office-home": write_office_home,
    "femnist": write_femnist,
    "twitter": write_twitter,
    "glove": write_glove,
    "cola": write_cola,
    "sst-2": write_sst_2,
    "cora": partial(write_planetoid, words=1433, classes=7, nodes=2500),
    "citeseer": partial(write_planetoid, words=3703, classes=6, nodes=3000),
    "pubmed": partial(write_planetoid, words=500, classes=3, nodes=16_500),
    "movielens-100k": write_movielens_100k,
    "movielens-1m": write_movielens_1m,
    "movielens-10m": write_movielens_10m,
    "heart-disease": write_heart_disease,
    "gsm8k": write_gsm8k,
    "svamp": write_svamp,
    "prontoqa": write_prontoqa,
    "proofwriter": write_proofwriter,
}


def write_stand_ins(folder, names=None):
    """Write the named stand-ins, or all of them, each into `folder/<name>/`."""
    for name in WRITERS if names is None else names:
        write, own_folder = WRITERS[name], Path(folder) / name
        own_folder.mkdir(parents=True, exist_ok=True)
        write(own_folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write small stand-ins for the datasets.")
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", help=f"all unless given: {', '.join(WRITERS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WRITERS):
        parser.error(f"there is no stand-in for {', '.join(sorted(unknown))}")
    write_stand_ins(arguments.folder, arguments.names or None)
