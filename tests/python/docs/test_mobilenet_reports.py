"""The page's reports come from a trained model. A generated one must give the same notes, types and conversions."""

import re
import shlex

from files_for_mobilenet_on_dsp import write_files

from support import ROOT

TYPE = r"\b(?:[fiu](?:8|16|32))\b"


def types_by_row(table):
    return [tuple(re.findall(TYPE, row)) for row in table.splitlines() if re.search(TYPE, row)]


def without_counts(line):
    return re.sub(r"\d+ (?=float layers|samples)", "", line)


def test_each_report_has_the_types_that_the_page_shows(brink):
    write_files(brink.folder, brink)
    page = (ROOT / "docs/mobilenet-on-dsp.md").read_text()
    steps = re.findall(r"```sh\nbrink (.*)\n```(?:\n\n```text\n((?s:.*?))```)?", page)
    assert sum(bool(shown) for _, shown in steps) == 6
    for command, shown in steps:
        done = brink(*shlex.split(command))
        if not shown:
            continue
        note, heading, shown_tables = shown.split("\n", 2)
        assert without_counts(note) in without_counts(done.stderr)
        tables = without_counts(done.stdout).split(without_counts(heading))[1]
        (shown_layers, shown_conversions), (layers, conversions) = (
            map(types_by_row, text.split("Conversions")) for text in (shown_tables, tables)
        )
        assert set(shown_layers) <= set(layers)
        assert shown_conversions == conversions
