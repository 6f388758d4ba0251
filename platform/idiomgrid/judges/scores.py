"""Verdicts set against the gold that came with them. Each model is loaded when a request first needs it."""

import base64
import io
import math
from collections.abc import Sequence
from contextlib import suppress

from PIL import Image

from idiomgrid.data.pictures import FORMATS, open_picture
from idiomgrid.errors import InputError
from idiomgrid.judges.contract import MAX_PIXELS, IvItem, IvResult, ToneItem, ToneResult
from idiomgrid.judges.verdicts import Verdict
from idiomgrid.metrics import iv
from idiomgrid.metrics.tone import set_f1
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
    results = [IvResult(**verdict.model_dump()) for verdict in verdicts]
    for item, result in zip(items, results, strict=True):
        if item.literal and result.literal is not None:
            result.iv_literal = iv.literal_term(result.literal, item.literal)
        if item.meaning and result.meaning is not None:
            from idiomgrid.metrics.bertscore import f1

            result.iv_meaning = iv.meaning_term(f1([result.meaning], [item.meaning], scoring.bertscore)[0])
        if item.image and (words := item.literal if scoring.clip.english_only else item.idiom):
            from idiomgrid.metrics.clip import cosines

            result.iv_visual = iv.visual_term(cosines([decode_picture(item.image)], [words], scoring.clip)[0])
        if result.iv_literal is not None and result.iv_visual is not None and result.iv_meaning is not None:
            result.iv = iv.combine(result.iv_literal, result.iv_visual, result.iv_meaning)
    return results
