"""The `pykueue` command. Each subcommand is the object of its own name in `pykueue.cli.<name>`."""

import importlib
from contextlib import nullcontext

import click
from click.shell_completion import CompletionItem

from pykueue.cli.lean_imports import lean_imports

# The summaries stand here so that `--help` imports none of the commands.
COMMANDS = {
    "jobs": "List the jobs that run or wait.",
    "why": "Say why a job waits, and what would help.",
    "top": "Show use against quota, or free capacity by topology domain.",
    "pause": "Stop the pods of jobs and free their quota.",
    "resume": "Put paused jobs back in their queues.",
    "plan": "Say what applying queues or jobs would start, evict or strand.",
    "simulate": "Replay a job log through the queues, and report waits and use.",
    "make-trace": "Print a made-up job log, to try simulate on.",
    "snapshot": "Save the cluster's state for jobs, why, top and plan.",
    "job-kinds": "Print the RBAC and webhooks for job kinds that you declare.",
    "manager": "Run the operator.",
    "sandbox": "Run a local Kubernetes control plane with pykueue on it.",
}


class LazyGroup(click.Group):
    """A group that imports a subcommand's module only when that subcommand is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        with lean_imports() if name == "manager" else nullcontext():
            command: click.Command = getattr(importlib.import_module(f"pykueue.cli.{name}"), name)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=COMMANDS[name]) for name in names), *options]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pykueue")
def main() -> None:
    """Queue Kubernetes workloads against shared quota: a drop-in for Kueue."""
