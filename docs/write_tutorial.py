"""Follows tutorial.md with the real model, and puts each command's output into the page: `make tutorial`."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

PAGE = Path(__file__).with_name("tutorial.md")
DATA = PAGE.with_name("senses.csv")

_BLOCK = re.compile(r"^```(?P<language>\w+)\n(?P<text>.*?)^```$", re.DOTALL | re.MULTILINE)
_FILE_NAME = re.compile(r"# (\S+\.\w+)\n")


def follow(page: str, folder: Path, run: Callable[[str], str]) -> str:
    """Does what the page says, in order, and gives the page with the outputs that `run` returned.

    A block that opens with a file's name as a comment is saved in `folder`. In a `console` block, each line after
    `$ ` is a command. Other blocks, such as that of the installation, are left alone.
    """
    shutil.copy(DATA, folder)

    def do(block: re.Match[str]) -> str:
        if named := _FILE_NAME.match(block["text"]):
            (folder / named[1]).write_text(block["text"], encoding="utf-8")
        if block["language"] != "console":
            return block[0]
        lines = []
        for command in re.findall(r"^\$ (.*)", block["text"], re.MULTILINE):
            lines.append(f"$ {command}")
            lines += [line.rstrip() for line in run(command).splitlines()]
        return "\n".join(["```console", *lines, "```"])

    return _BLOCK.sub(do, page)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:

        def in_shell(command: str) -> str:
            print(f"$ {command}", flush=True)
            output = subprocess.check_output(command, shell=True, cwd=folder, encoding="utf-8")
            # A report ends with the time and memory that were used, which say more of the machine than of the run.
            return output.partition("\nCost of one cell\n")[0]

        page = follow(PAGE.read_text(encoding="utf-8"), Path(folder), in_shell)
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
