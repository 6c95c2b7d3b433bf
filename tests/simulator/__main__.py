"""Run many histories, or replay one."""

import gc
import itertools
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from tests.simulator import history, steps
from tests.simulator.generator.cluster_setup import ClusterSetup

# The features that only some histories have, each with the attribute of ClusterSetup that says so.
_FEATURES = {
    "elastic": "resizes",
    "reservations": "reserves",
    "protection": "protects",
    "provisioning": "provisions",
    "devices": "has_devices",
}


@click.group()
def main():
    """Run the fault simulator. See docs/simulator.md."""


def seeds_from(first, only=None):
    """Return the seeds from `first` on, or `only` those whose histories have a feature."""
    seeds = itertools.count(first)
    return (seed for seed in seeds if not only or getattr(ClusterSetup(seed), _FEATURES[only]))


def _passes(seed):
    try:
        return seed, history.from_seed(seed).violation is None
    except Exception as error:
        error.add_note(f"in the history of seed {seed}")
        raise


@main.command()
@click.option("--first-seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--histories", type=click.IntRange(1), default=10_000, show_default=True)
@click.option("--workers", type=click.IntRange(1), help="One for each core by default.")
@click.option("--only", type=click.Choice(_FEATURES), help="Skip the seeds without this feature.")
def soak(first_seed, histories, workers, only):
    """Run histories until one fails."""
    seeds = seeds_from(first_seed, only)
    with ProcessPoolExecutor(workers, initializer=gc.set_threshold, initargs=[50_000]) as pool:
        results = pool.map(_passes, itertools.islice(seeds, histories), chunksize=10)
        failed = None
        for count, (seed, passed) in enumerate(results, 1):
            if not passed:
                failed = seed
                pool.shutdown(cancel_futures=True)
                break
            if count % 1000 == 0 and count < histories:
                click.echo(f"{count} of {histories}", err=True)
    if failed is not None:
        click.echo(history.report(failed))
        sys.exit(1)
    click.echo(f"{histories} histories from seed {first_seed} passed")


@main.command()
@click.argument("source")
def replay(source):
    """Show a history, given as a seed or as the file of a trace. A seed that fails is shrunk."""
    if source.isdecimal():
        played = history.from_seed(int(source))
        trace = history.shrink(played) if played.violation else played.steps
    else:
        try:
            trace = steps.parse(Path(source).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise click.ClickException(f"{source}: {error}") from None
        played = history.from_trace(trace)
    click.echo(history.narrated(trace))
    sys.exit(played.violation is not None)


if __name__ == "__main__":
    main()
