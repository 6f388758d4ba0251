"""Small AdMIRe tables in the released layout."""

import csv
import random

from PIL import Image

from idiomgrid.builtin.admire.records import Candidate, RankingItem

WORDS = ["amber", "brick", "cloud", "drum", "eagle", "fern", "grape", "horn", "iris", "jade", "kite", "lamp"]


def row(number, compound=None, sense=None):
    """Its gold order is its candidates' names from a to e."""
    draw = random.Random(number)
    compound = compound or f"{WORDS[number % 12]} {WORDS[number // 12 % 12]}"
    names = [f"0{number}{letter}.png" for letter in "abcde"]
    cells = {
        "compound": compound,
        "sentence_type": sense or ("literal", "idiomatic")[number % 2],
        "sentence": f'She said "{compound}", {draw.choice(WORDS)}; and left.',
        "expected_order": str(names),
    }
    for place, name in enumerate(draw.sample(names, 5), start=1):
        cells[f"image{place}_name"] = name
        cells[f"image{place}_caption"] = f"A {' '.join(draw.sample(WORDS, 3))}. It is {name[-5]}."
    return cells


def shuffled(cells, seed):
    places = random.Random(seed).sample(range(1, 6), 5)
    moved = {
        f"image{new}_{field}": cells[f"image{old}_{field}"]
        for new, old in enumerate(places, start=1)
        for field in ("name", "caption")
    }
    return cells | moved


def blind(cells):
    return cells | {"sentence_type": "", "expected_order": ""}


def write(file, rows, pictures=False, delimiter="\t", encoding="utf-8"):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="", encoding=encoding) as stream:
        writer = csv.DictWriter(stream, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    for cells in rows if pictures else ():
        folder = file.parent / cells["compound"].replace("'", "_")
        folder.mkdir(exist_ok=True)
        for name in (cells[f"image{place}_name"] for place in range(1, 6)):
            Image.new("RGB", (8, 8), tuple(random.Random(name).randbytes(3))).save(folder / name)
    return file


def release(folder, pictures=False, more=False):
    """12 train, 3 dev and 3 test rows. `more` adds Portuguese, and every compound in its other sense."""
    for part, numbers in {"train": range(12), "dev": range(12, 15), "test": range(15, 18)}.items():
        write(folder / part / f"subtask_a_{part}.tsv", [row(number) for number in numbers], pictures)
        if more:
            rows = [row(number + 20) | {"image1_caption_pt": "Uma imagem."} for number in numbers]
            write(folder / "other" / part / f"subtask_a_{part}.tsv", rows, pictures)
    if more:
        rows = [row(number, sense=("idiomatic", "literal")[number % 2]) for number in range(18)]
        write(folder / "xeval" / "subtask_a_xe.tsv", rows, pictures)
    return folder


def question(captions="abcde", order="abcde", sentence="A hot potato.", id_="row"):
    candidates = [Candidate(name=name, caption=caption) for name, caption in zip("abcde", captions, strict=True)]
    fields = {"id": id_, "language": "en", "part": "train", "compound": "hot potato", "sentence": sentence}
    return RankingItem(**fields, candidates=candidates, order=tuple(order))


def siglip(folder):
    import transformers as hf

    from tests import tiny

    tokenizer = hf.AutoTokenizer.from_pretrained(tiny.bert(folder / "words"))
    layers = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.SiglipConfig(
        text_config=layers | {"vocab_size": len(tokenizer)}, vision_config=layers | {"image_size": 16, "patch_size": 8}
    )
    hf.set_seed(0)
    hf.SiglipModel(config).save_pretrained(folder)
    hf.SiglipProcessor(hf.SiglipImageProcessor(size={"height": 16, "width": 16}), tokenizer).save_pretrained(folder)
    return str(folder)
