"""`pykueue job-kinds`."""

from pathlib import Path

import click
import yaml

from pykueue.api.configuration import ConfigurationError
from pykueue.api.job_kinds import load_declarations
from pykueue.api.objects import clone
from pykueue.cli.output import CommandError
from pykueue.integrations.registry import undeclarable_frameworks
from pykueue.manager.job_kind_manifests import job_kind_manifests


@click.command("job-kinds")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def job_kinds(file: Path) -> None:
    """Print the RBAC and webhooks that the job kinds declared in FILE need.

    Add them to a kustomize installation with:

    \b
      pykueue job-kinds FILE | kubectl apply --server-side --field-manager=job-kinds -f -
    """
    try:
        declarations = load_declarations(file, undeclarable_frameworks())
    except ConfigurationError as error:
        raise CommandError(*str(error).split("\n")) from None
    if not declarations:
        raise CommandError(f"{file} declares no job kind. Is it the right file?")
    unshared = map(clone, job_kind_manifests(declarations))  # or the YAML would have anchors
    click.echo(yaml.safe_dump_all(unshared, sort_keys=False, default_flow_style=None), nl=False)
