"""`pykueue manager`, which takes the flags of Kueue's manager."""

import gc
import logging
from dataclasses import replace
from pathlib import Path

import click
import structlog

from pykueue.api.configuration import Configuration, ConfigurationError, load_configuration
from pykueue.api.job_kinds import load_declarations
from pykueue.api.settings import Settings
from pykueue.cli.lean_imports import lean_imports
from pykueue.cli.options import impersonation_options
from pykueue.integrations.registry import undeclarable_frameworks
from pykueue.kubeconfig.target import pod_namespace
from pykueue.manager import logs
from pykueue.manager.errors import ManagerError
from pykueue.manager.kube.credentials import Credentials

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _settings(configuration: Configuration, job_kinds: Path | None) -> Settings:
    """Combine the Configuration and the file of --job-kinds into the settings of the engine."""
    declared = load_declarations(job_kinds, undeclarable_frameworks()) if job_kinds else ()
    return replace(configuration.settings(), job_kinds=declared)


def _level(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    """Parse the value of --zap-log-level."""
    try:
        return None if text is None else logs.level_of(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@click.option("--config", type=FILE, help="A Kueue Configuration file. Without it, all defaults.")
@click.option("--feature-gates", default="", metavar="A=true,B=false", help="Feature gates.")
@click.option("--job-kinds", type=FILE, help="Declarations of further job kinds to manage.")
@click.option(
    "--kubeconfig",
    type=FILE,
    help="For running outside a pod. By default $KUBECONFIG, the pod's account or ~/.kube/config.",
)
@impersonation_options
@click.option(
    "--zap-log-level",
    callback=_level,
    metavar="LEVEL",
    help="debug, info, error, panic, or a verbosity: 3 and above log every write.",
)
@click.option("--zap-encoder", type=click.Choice(["json", "console"]), help="JSON by default.")
@click.option(
    "--zap-time-encoding",
    type=click.Choice([*logs.TEXT_TIMES, *logs.TICKS_A_SECOND]),
    default="rfc3339nano",
    help="How times are written.",
)
@click.option(
    "--zap-stacktrace-level",
    type=click.Choice(["info", "error", "panic"]),
    default="panic",
    help="Add the call stack to records from this level up.",
)
@click.option(
    "--zap-devel",
    type=bool,
    is_flag=False,
    flag_value=True,
    default=False,
    help="Default to console output at the debug level.",
)
def manager(
    config: Path | None,
    feature_gates: str,
    job_kinds: Path | None,
    kubeconfig: Path | None,
    as_user: str,
    as_uid: str,
    as_groups: tuple[str, ...],
    zap_log_level: int | None,
    zap_encoder: str | None,
    zap_time_encoding: str,
    zap_stacktrace_level: str,
    zap_devel: bool,
) -> None:
    """Run the operator until SIGTERM or Ctrl-C."""
    gc.disable()  # start-up makes little garbage, and looking for it would slow every import
    logs.configure_logs(
        logs.LogOptions(
            level=zap_log_level or (logging.DEBUG if zap_devel else logging.INFO),
            console=zap_encoder == "console" if zap_encoder else zap_devel,
            time_encoding=zap_time_encoding,
            stack_level=logs.LEVELS[zap_stacktrace_level],
        )
    )
    try:
        configuration = load_configuration(config, feature_gates, pod_namespace())
        settings = _settings(configuration, job_kinds)
        credentials = Credentials(kubeconfig, as_user, as_uid, as_groups)
        with lean_imports():  # A faulty file is reported without waiting for Kopf.
            from pykueue.manager.app import run
        run(configuration, settings, credentials)
    except (ConfigurationError, ManagerError) as error:
        structlog.get_logger().error("The manager cannot run", error=str(error))
        raise SystemExit(1) from None
    finally:
        gc.enable()
