"""Runs `pykueue simulate` on objects and a log, as a user would."""

import csv
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import yaml
from click.testing import CliRunner

from pykueue.cli.main import main
from tests import builders as b

HEADER = "name,submitted,runs_for,limit,cpu"


class Simulated(NamedTuple):
    report: dict  # of -o json
    jobs: dict  # the rows of --jobs, by name

    def column(self, name):
        texts = {job: row[name] for job, row in self.jobs.items()}
        return {job: int(text) if text.isdecimal() else text for job, text in texts.items()}

    @property
    def waits(self):
        return self.column("waited")

    @property
    def left_out(self):
        return {each["reason"]: each["count"] for each in self.report["leftOut"]}


def annotated(obj, **annotations):
    """Give an object annotations of pykueue's, as in `reserve_after="4h"`."""
    named = {f"pykueue/{name.replace('_', '-')}": text for name, text in annotations.items()}
    return obj | {"metadata": obj["metadata"] | {"annotations": named}}


def one_queue(cpu=4, annotations=None, **spec):
    queue = annotated(b.cluster_queue(cpu=cpu, **spec), **annotations or {})
    return [b.flavor(), queue, b.local_queue()]


def configuration(**fields):
    return {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"} | fields


def log(*rows, more=""):
    """Make a CSV log from rows that follow `HEADER`, and then the columns in `more`."""
    return "\n".join([",".join(filter(None, [HEADER, more])), *rows, ""])


def made_up(*flags):
    return CliRunner().invoke(main, ["make-trace", *map(str, flags)], catch_exceptions=False).stdout


def run(objects, trace, *flags, change=None):
    with TemporaryDirectory() as folder:
        arguments = ["simulate", "--trace", "-", *map(str, flags)]
        for flag, name, given in ("--from", "queues.yaml", objects), ("-f", "change.yaml", change):
            if given:
                Path(folder, name).write_text(yaml.safe_dump_all(given))
                arguments += [flag, str(Path(folder, name))]
        return CliRunner().invoke(main, arguments, trace, catch_exceptions=False)


def simulate(objects, trace, *flags, change=None):
    with TemporaryDirectory() as folder:
        file = Path(folder, "jobs.csv")
        result = run(objects, trace, "-o", "json", "--jobs", file, *flags, change=change)
        assert result.exit_code == 0, result.output
        rows = csv.DictReader(file.read_text("utf-8").splitlines())
        return Simulated(json.loads(result.stdout), {row["name"]: row for row in rows})


def refusal(objects, trace, *flags, change=None):
    result = run(objects, trace, *flags, change=change)
    assert result.exit_code and not result.stdout, result.output
    return result.stderr
