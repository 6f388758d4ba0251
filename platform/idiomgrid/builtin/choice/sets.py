"""Public test sets, read in their authors' layouts. Their labelled evaluation rows become the test split."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from idiomgrid.builtin.choice.questions import Question, oddities
from idiomgrid.data.downloads import Release
from idiomgrid.data.languages import language_code
from idiomgrid.data.reading import with_content_ids
from idiomgrid.data.records import Dataset, SplitName
from idiomgrid.data.selection import split_records
from idiomgrid.data.tables import Row, read_table
from idiomgrid.data.text import clean, read_text
from idiomgrid.errors import InputError, suggest
from idiomgrid.spec.data import Data

_GITHUB = "https://raw.githubusercontent.com"
FIG_QA = Release(
    "fig-qa",
    f"{_GITHUB}/nightingal3/Fig-QA/fb638f847fb6ef0f336c6f6fd71a3a5311d0b48b/",
    {
        "data/filtered/dev.csv": "1de37acbec7f79bf75b2ee1c1e1194636cfd5501e6408aa236e9f08f2a574188",
        "data/filtered/train.csv": "f57d6de4f04cf833058181bf639002d450a2788dcceb0a938440078f570cc839",
    },
)
MABL = Release(
    "mabl",
    f"{_GITHUB}/simran-khanuja/Multilingual-Fig-QA/faeb20b9a00ba8f002f22b4cf1930de8b1a255ad/",
    {
        "langdata/hi.csv": "e9f2def58df7a05cc31ed9f108ebc76327a14c5dfb92fa5cec2d8ccd2ed01e56",
        "langdata/id.csv": "3365b965a0a0a6e5bae5744e08e0ae634b6f36f2ddbd24a04f007fe177fc7ca3",
        "langdata/jv.csv": "5494be81b92f8efe985c291191514999323119bf61c76003aa041a21cfe5a3fe",
        "langdata/kn.csv": "1eb1e4e6b5b441f48c8412c6ee7c89307654efab7d9681c436ba2a09c7e90a09",
        "langdata/su.csv": "b554755f164f026d1f41526f824f372a363b00ebeb013687823cebd3db5e1650",
        "langdata/sw.csv": "03cea4f39f6e7fc1f2128b45883aeebb6109973124bf6bcfa6cf6171eaa9ed58",
        "langdata/yo.csv": "4a524962174b36a4f2a2d8a8ced86e2de641808c0d717cbaf1b5cf4e044ce3ef",
    },
)
IMPLI = Release(
    "impli",
    f"{_GITHUB}/UKPLab/acl2022-impli/d43c272c895c773b311018d51ab65f592c6699bb/",
    {
        "idioms/manual_e.tsv": "542c23cfba5cd40d043777927ab44f44515f7766a21676f254ea85109c298dc5",
        "idioms/manual_ne.tsv": "cfc0104a897631d77747df1f98ed37c2bb619a89a60bbf03f649462ee0a92214",
        "idioms/manual_antonyms_ne.tsv": "f7803d1cdcc6f7af00a9c9a7e2bcc7fd96206f7f888ab8b98950a78247de3ce2",
    },
)
SEMEVAL = Release(
    "semeval-2022",
    f"{_GITHUB}/H-TayyarMadabushi/SemEval_2022_Task2-idiomaticity/872625c8f9c5d656b7866ff063a2ab0238ac4c80/",
    {
        "SubTaskA/Data/dev.csv": "360cac1db795515defc7402a1450ae813f96a546aebf7711c1aa910e35ddea8e",
        "SubTaskA/Data/dev_gold.csv": "57415fc19408ab3cc24a65d43868f2b07fd5e6957070f641dee4af13babf38f9",
        "SubTaskA/Data/train_zero_shot.csv": "4bfe249d769760fb4df417f293df28add40ae3c8bfc085e1d8d16284598875d1",
    },
)

Files = Mapping[str, Path]
"""By their names without folder or suffix."""
Found = Iterator[tuple[str, Question]]
"""Each question, after the place where it stands."""


def _label(row: Row, column: str) -> int:
    if row.cells[column] not in ("0", "1"):
        raise InputError(f"{row.where}: {column} is {row.cells[column]!r}, where 0 or 1 is expected")
    return int(row.cells[column])


def _rows(file: Path, *columns: str) -> list[Row]:
    rows = read_table(file, required=columns)
    if empty := [f"{row.where}: {name} is empty" for row in rows for name in columns if not row.cells[name]]:
        raise InputError(*empty)
    return rows


def _twins(file: Path, language: str, split: SplitName, stop: str = "") -> Found:
    """Two rows in succession that have the same endings are a pair. One of MABL's files has a single row between."""
    rows = _rows(file, "startphrase", "ending1", "ending2", "labels")
    endings = [(row.cells["ending1"] + stop, row.cells["ending2"] + stop) for row in rows]
    pairs: dict[int, str] = {}
    for at in range(1, len(rows)):
        if at - 1 not in pairs and set(endings[at]) == set(endings[at - 1]):
            pairs[at - 1] = pairs[at] = f"{file.stem} {at}"
    for at, row in enumerate(rows):
        yield (
            row.where,
            Question(
                id="",
                language=language,
                split=split,
                context=row.cells["startphrase"] + stop,
                options=endings[at],
                answer=_label(row, "labels"),
                pair=pairs.get(at),
            ),
        )


def _fig_qa(files: Files) -> Found:
    """Its authors put a full stop after the phrase and after the ending, even where there is one already."""
    tested = list(_twins(files["dev"], "en", "test", "."))
    yield from tested
    if "train" in files:
        contexts = {question.context for _, question in tested}
        train = list(_twins(files["train"], "en", "train", "."))
        yield from ((where, question) for where, question in train if question.context not in contexts)


def _mabl(files: Files) -> Found:
    for language, file in files.items():
        yield from _twins(file, language, "test")


def _sentence_pairs(file: Path) -> Iterator[tuple[str, str, str]]:
    """The files have no header, and their quotation marks are part of the text."""
    for number, line in enumerate(read_text(file).split("\n"), 1):
        cells = [clean(cell) for cell in line.split("\t")]
        if len(cells) == 2 and all(cells):
            yield f"{file}, row {number}", cells[0], cells[1]
        elif any(cells):
            raise InputError(f"{file}, row {number}: expected two sentences with a tab between them")


def _impli(files: Files) -> Found:
    """A paraphrase that follows from the sentence, against one that does not. The authors judge each on its own."""
    entailed = {sentence: paraphrase for _, sentence, paraphrase in _sentence_pairs(files["manual_e"])}
    for name, kind in (("manual_ne", "non-entailing"), ("manual_antonyms_ne", "antonym")):
        for where, sentence, wrong in _sentence_pairs(files[name]):
            if sentence in entailed:
                # So that the place of an option says nothing.
                answer = hashlib.sha256(wrong.encode()).digest()[0] % 2
                yield (
                    where,
                    Question(
                        id="",
                        language="en",
                        split="test",
                        context=sentence,
                        options=(wrong, entailed[sentence]) if answer else (entailed[sentence], wrong),
                        answer=answer,
                        columns={"distractor": kind},
                    ),
                )


def _semeval(files: Files) -> Found:
    """Label 0 is idiomatic. Label 1 is all else, names included."""
    gold = {row.cells["ID"]: row for row in _rows(files["dev_gold"], "ID", "Label")}
    columns = ("Language", "MWE", "Target")
    rows: list[tuple[Row, Row, SplitName]] = []
    for row in _rows(files["dev"], "ID", *columns):
        if row.cells["ID"] not in gold:
            raise InputError(f"{row.where}: ID {row.cells['ID']} has no label in {files['dev_gold']}")
        rows.append((row, gold[row.cells["ID"]], "test"))
    if "train_zero_shot" in files:
        rows += [(row, row, "train") for row in _rows(files["train_zero_shot"], "Label", *columns)]
    for row, labelled, split in rows:
        others = row.other_cells()
        yield (
            row.where,
            Question(
                id=row.cells.get("ID") or others.get("DataID", ""),
                language=language_code(row.cells["Language"]),
                split=split,
                context=row.cells["Target"],
                options=("figuratively", "literally"),
                answer=_label(labelled, "Label"),
                idiom=row.cells["MWE"],
                columns={name: others[name] for name in ("Previous", "Next") if name in others},
            ),
        )


@dataclass(frozen=True)
class PublicSet:
    release: Release
    read: Callable[[Files], Found]
    by_language: bool = False
    """Each language has a file, named by its code."""

    def names(self, languages: Sequence[str] | None) -> list[str]:
        wanted = {language_code(language, "data.languages") for language in languages or ()}
        chosen = [name for name in self.release.sha256 if self.by_language and PurePosixPath(name).stem in wanted]
        return chosen or list(self.release.sha256)


SETS = {
    public.release.name: public
    for public in (
        PublicSet(FIG_QA, _fig_qa),
        PublicSet(MABL, _mabl, by_language=True),
        PublicSet(IMPLI, _impli),
        PublicSet(SEMEVAL, _semeval),
    )
}


def read_public_set(source: str, path: Path | None, settings: Data) -> Dataset[Question]:
    """From `path`, in which case nothing is fetched, or else from the cache of downloads."""
    if source not in SETS:
        raise InputError(f"data.source: there is no set {source!r}; {suggest(source, SETS)}")
    public = SETS[source]
    names = public.names(None if settings.held_out_language else settings.languages)
    files = public.release.fetch(names) if path is None else public.release.find(path, names)
    if lacking := [name for name in names if name not in files and "train" not in name]:
        raise InputError(f"{path}: lacks {', '.join(lacking)} of {source}; name a copy of its authors' repository")
    warnings = [
        f"{file} differs from the file that {source}'s authors published, so scores may not be comparable"
        for file in public.release.altered(files)
    ]
    found = list(public.read({PurePosixPath(name).stem: file for name, file in files.items()}))
    tested = [(where, question) for where, question in found if question.split == "test"]
    if not tested:
        raise InputError(f"{path}: its files hold no item of {source}")
    warnings += oddities([question for _, question in tested], [where for where, _ in tested])
    questions = [question for _, question in found]
    if not all(question.id for question in questions):
        questions = with_content_ids(questions)
    questions = split_records(questions, settings.model_copy(update={"limit": None}), warnings)
    # Each split has the limit to itself, so that it means the same for a set with train rows and one without.
    narrowing = Data(limit=settings.limit, split=settings.split)
    parts = [[question for question in questions if question.split == name] for name in ("train", "validation", "test")]
    kept = [question for part in parts if part for question in split_records(part, narrowing, [], add_splits=False)]
    return Dataset(kept, warnings=warnings)
