"""Copies a corpus of AdMIRe's compounds, and adds the column `literal_image` with AdMIRe's literal picture of each.

python -m benchmarks.literal_pictures english-idioms/idioms.csv admire both-pictures
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd

from benchmarks.readers import admire_senses
from idiomgrid.text import match_key


def literal_pictures(admire: Path) -> dict[str, str]:
    """The path of each compound's literal picture, by the compound's match key."""
    tables = {split: admire / split / f"subtask_a_{split}.tsv" for split in ("train", "dev", "test")}
    rows = admire_senses.read(tables)
    return {match_key(row["idiom"]): row["image"] for row in rows if row["answer"] == "literal"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a CSV file with the columns idiom and image")
    parser.add_argument("admire", type=Path, help="AdMIRe's folder, with train/, dev/ and test/")
    parser.add_argument("copy", type=Path, help="the folder to write, with idioms.csv and its pictures")
    arguments = parser.parse_args()

    corpus = pd.read_csv(arguments.corpus, dtype=str, keep_default_na=False)
    pictures = literal_pictures(arguments.admire)
    unknown = [idiom for idiom in corpus["idiom"] if match_key(idiom) not in pictures]
    if unknown:
        parser.error(f"{arguments.corpus}: AdMIRe has no compound {', '.join(unknown)}")
    originals = {
        "image": [arguments.corpus.parent / name for name in corpus["image"]],
        "literal_image": [Path(pictures[match_key(idiom)]) for idiom in corpus["idiom"]],
    }
    # A corpus's pictures must lie in its own folder.
    for column, files in originals.items():
        (arguments.copy / column).mkdir(parents=True, exist_ok=True)
        corpus[column] = [f"{column}/{number}{file.suffix}" for number, file in enumerate(files)]
        for file, name in zip(files, corpus[column], strict=True):
            shutil.copyfile(file, arguments.copy / name)
    corpus.to_csv(arguments.copy / "idioms.csv", index=False)


if __name__ == "__main__":
    main()
