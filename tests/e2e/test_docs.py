"""The manual's examples work, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from driver import CHECKOUT, PATIENCE, SPECS
from functions import SDK

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
BY_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, language):
    return [text for named, text in BLOCK.findall(page.read_text()) if named == language]


def test_the_tutorial_does_what_it_says(tailrace):
    """A block is a file that the text before it names, a script, or a script's output."""
    path = f"{tailrace.binary.parent}:{Path(sys.executable).parent}:{tailrace.env['PATH']}"
    env = tailrace.env | {"PATH": path, "PYTHONPATH": SDK}
    parts, checked = BLOCK.split((CHECKOUT / "docs/tutorial.md").read_text()), 0
    for before, language, text in zip(parts[:-1:3], parts[1::3], parts[2::3], strict=True):
        if name := re.search(r"ave this as `(.+)`:\s*$", before):
            (tailrace.folder / name[1]).write_text(text)
        elif language == "sh":
            options = {"cwd": tailrace.folder, "env": env, "timeout": PATIENCE, "text": True}
            done = subprocess.run(["bash", "-ec", text], capture_output=True, **options)
            assert done.returncode == 0, f"{text}\n{done.stderr}"
        else:
            assert sorted(done.stdout.split()) == sorted(text.split()), done.stderr
            checked += 1
    assert checked >= 5


def without_required(schema):
    if isinstance(schema, list):
        return [without_required(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        "anyOf" if key == "oneOf" else key: without_required(value)
        for key, value in schema.items()
        if not (key == "required" and isinstance(value, list))
    }


def without_nulls(value):
    """An overlay's null removes a field."""
    if not isinstance(value, dict):
        return value
    return {str(key): without_nulls(item) for key, item in value.items() if item is not None}


@BY_PAGE
def test_whole_specs_are_valid_and_parts_of_specs_fit_the_schema(tailrace, page):
    schema = without_required(json.loads((SPECS / "pipeline.schema.json").read_text()))
    for text in blocks(page, "yaml"):
        document = yaml.safe_load(text)
        if {"name", "spec"} <= document.keys() and ": null" not in text:
            tailrace.call("validate", "-f", tailrace.spec(text))
        elif document.keys() <= schema["properties"].keys():
            jsonschema.validate(without_nulls(document), schema)


@BY_PAGE
def test_commands_and_their_flags_exist(tailrace, page):
    for text in blocks(page, "sh"):
        for line in re.findall(r"^\s*tailrace (.*)", text.replace("\\\n", " "), re.MULTILINE):
            command, *words = shlex.split(re.split(r" [|>&2]", line)[0], comments=True)
            usage = tailrace.call(command, "--help").stdout
            assert [word for word in words if word.startswith("-") and word not in usage] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@BY_PAGE
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^):]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
