"""Verdicts set against the gold that came with them. Each model is loaded when a request first needs it."""

import base64
import io
import math
from collections.abc import Sequence
from contextlib import suppress

from PIL import Image

from idiomgrid.builtin.explain import iv
from idiomgrid.builtin.explain.tone import set_f1
from idiomgrid.data.pictures import FORMATS, open_picture
from idiomgrid.errors import InputError
from idiomgrid.judges.contract import MAX_PIXELS, IvItem, IvResult, ToneItem, ToneResult
from idiomgrid.judges.verdicts import Verdict
from idiomgrid.spec.scoring import Scoring


def decode_picture(encoded: str) -> Image.Image:
    try:
        content = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise InputError("the picture is not base64; send the file's bytes, not a URL or a path") from None
    # From the header alone, before any memory is spent. open_picture explains a file that has no such header.
    with suppress(OSError, ValueError, Image.DecompressionBombError):
        if math.prod(Image.open(io.BytesIO(content), formats=FORMATS).size) > MAX_PIXELS:
            raise InputError(f"the picture has more than the limit of {MAX_PIXELS:,} pixels")
    return open_picture(content)


def score_tone(item: ToneItem, verdict: Verdict) -> ToneResult:
    result = ToneResult(**verdict.model_dump())
    if item.tones is not None and result.tones is not None:
        result.score = set_f1(result.tones, item.tones) if item.explanation.strip() else 0.0
    return result


def score_iv(items: Sequence[IvItem], verdicts: Sequence[Verdict], scoring: Scoring) -> list[IvResult]:
    """A term whose gold was not sent, or whose verdict failed, stays null, and so does `iv`."""
    results = []
    for item, verdict in zip(items, verdicts, strict=True):
        picture = decode_picture(item.image) if item.image else None
        results.append(IvResult(**verdict.model_dump() | iv.scores_of_item(item, verdict, picture, scoring)))
    return results
