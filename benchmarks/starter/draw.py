#!/usr/bin/env python
"""Draws the starter corpus's pictures from scenes.txt: on each line, a picture's name and two or three emoji."""

import argparse
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).parent
SIZE = 224
FONT_SIZE = 109  # Noto Color Emoji holds bitmaps of this size only.
# The left, top and width of each emoji. The first is the subject.
LAYOUTS = {2: [(4, 76, 140), (120, 12, 100)], 3: [(2, 52, 128), (132, 14, 88), (132, 122, 88)]}


def draw_emoji(emoji: str, font: ImageFont.FreeTypeFont, width: int) -> Image.Image:
    tile = Image.new("RGBA", (136, 136))
    ImageDraw.Draw(tile).text((0, 4), emoji, font=font, embedded_color=True)
    if tile.getbbox() is None:
        raise SystemExit(f"the font has no {emoji}; it must cover Unicode 15")
    return tile.resize((width, width), Image.Resampling.LANCZOS)


def draw_scene(emojis: list[str], font: ImageFont.FreeTypeFont) -> Image.Image:
    scene = Image.new("RGBA", (SIZE, SIZE), "#eef3f7")
    for emoji, (left, top, width) in zip(emojis, LAYOUTS[len(emojis)], strict=True):
        scene.alpha_composite(draw_emoji(emoji, font, width), (left, top))
    return scene.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--font", default="NotoColorEmoji.ttf", help="a path, or the file name of an installed font")
    name = parser.parse_args().font
    try:
        font = ImageFont.truetype(name, FONT_SIZE)
    except OSError:
        parser.error(f"cannot load {name}; install Noto Color Emoji (Debian: fonts-noto-color-emoji) or give --font")
    (HERE / "images").mkdir(exist_ok=True)
    for line in (HERE / "scenes.txt").read_text(encoding="utf-8").splitlines():
        stem, *emojis = line.split()
        draw_scene(emojis, font).save(HERE / "images" / f"{stem}.png", optimize=True)


if __name__ == "__main__":
    main()
