"""The serialized options that the journal hashes."""

import json
from dataclasses import fields, replace

from pgdg_inpaint.jobs.inpaint_options import InpaintOptions, serialize_run_key
from pgdg_inpaint.jobs.option_parsing import parse_options
from pgdg_inpaint.jobs.rectangle import Rectangle


def test_run_key_matches_stored_format():
    options = InpaintOptions("black", (Rectangle.parse("-10%,2,3,4"),), 4, True, False, 7)
    assert serialize_run_key(options, "abc") == (
        '{"box":["-10%,2,3,4"],"grow":4,"hole":"black","model":"abc",'
        '"network-only":true,"preview":false,"seed":7}'
    )


def test_run_key_has_entry_for_every_option_and_model():
    options = parse_options(
        has_mask=True, select=["dog"], point=["5,5"], box=["1,2,3,4"], polygon=["0,0,9,0,0,9"],
        line=["0,0,9,9"], line_width=3, detect=["dust"], within="0,0,9,9", classes=["1"], pad="4",
        format="png", network_only=True, preview=True, seed=7,
    )  # fmt: skip
    options = replace(options, polarity="black")
    assert all(getattr(options, field.name) != field.default for field in fields(options))
    keys = json.loads(serialize_run_key(options, "abc")).keys()
    assert (
        len(keys - {"model", "selection-version", "detection-version"})
        == len(keys) - 3
        == len(fields(options))
    )
