"""The flags that the commands share with kubectl, and shell completion for their values."""

import functools
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import click

from pykueue.api.selector_text import SelectorError, parse_selector
from pykueue.cli.connection import Connection
from pykueue.cli.object_names import find_type, served_types

Command = Callable[..., None]

_FLAGS = {"namespace", "kubeconfig", "context", "as_user", "as_uid", "as_groups"}
_USUAL_TYPES = ("job", "deployment", "statefulset", "pod", "pytorchjob", "jobset", "workload")

output_option = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data in place of text."
)

expand_option = click.option(
    "--expand", is_flag=True, help="Give each job of a sweep a line of its own."
)

from_option = click.option(
    "--from",
    "files",
    multiple=True,
    type=click.Path(allow_dash=True),
    metavar="FILE",
    help="Use a snapshot or manifests in place of a cluster. May be repeated; - is standard input.",
)


def _checked_selector(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    # kubectl takes this to mean everything, so a variable that is not set would pause every job.
    if not text.strip():
        raise click.BadParameter("it is empty. Write a requirement, as in sweep=lr.")
    try:
        parse_selector(text)
    except SelectorError as error:
        raise click.BadParameter(f"{error}.") from None
    return text


selector_option = click.option(
    "-l",
    "--selector",
    callback=_checked_selector,
    metavar="SELECTOR",
    help="Select jobs by their labels, as in sweep=lr or 'seed in (1,2)'.",
)


def cluster_options(command: Command) -> Command:
    """Add --kubeconfig, --context, -n and the --as flags, and pass them as `connection`."""

    @click.option(
        "-n", "--namespace", shell_complete=_complete_namespace, help="By default, the context's."
    )
    @click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")
    @click.option(
        "--kubeconfig", type=click.Path(), help="By default, $KUBECONFIG or ~/.kube/config."
    )
    @impersonation_options
    @functools.wraps(command)
    def connected(**params: Any) -> None:
        with closing(_connection(params)) as connection:
            others = {name: params[name] for name in params.keys() - _FLAGS}
            command(connection=connection, **others)

    return connected


def impersonation_options(command: Command) -> Command:
    """Add --as, --as-group and --as-uid to a command."""
    user = click.option(
        "--as", "as_user", default="", metavar="USER", help="Act as this user or ServiceAccount."
    )
    groups = click.option(
        "--as-group",
        "as_groups",
        multiple=True,
        metavar="GROUP",
        help="With --as, a group to act in. May be repeated.",
    )
    uid = click.option("--as-uid", default="", metavar="UID", help="With --as, the user's UID.")
    return user(groups(uid(command)))


def _connection(params: Mapping[str, Any]) -> Connection:
    return Connection(**{name: params[name] for name in _FLAGS if params.get(name)})


def objects_argument(required: bool) -> Callable[[Command], Command]:
    """Return a decorator that adds the TYPE/NAME arguments, which the command gets as `objects`."""
    metavar = "TYPE/NAME..." if required else "[TYPE/NAME]..."
    return click.argument(
        "objects", nargs=-1, required=required, metavar=metavar, shell_complete=_complete_object
    )


def _complete_object(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    """Complete a common type before the slash, and the name of an object after it."""
    word, slash, name = prefix.partition("/")
    if not slash:
        return [f"{each}/" for each in _USUAL_TYPES if each.startswith(word)]

    def path(connection: Connection) -> str:
        return find_type(word, served_types(connection)).path(connection.namespace)

    return [f"{word}/{each}" for each in _list_names(context, path) if each.startswith(name)]


def _complete_namespace(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    found = _list_names(context, lambda _: "/api/v1/namespaces")
    return [each for each in found if each.startswith(prefix)]


def _list_names(context: click.Context, path: Callable[[Connection], str]) -> list[str]:
    """Return the names in a list, or none on failure, since completion cannot show an error."""
    try:
        with closing(_connection(context.params)) as connection:
            return [each["metadata"]["name"] for each in connection.list(path(connection))]
    except click.ClickException:
        return []
