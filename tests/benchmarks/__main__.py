import gc

import click

from pykueue.manager.app import GC_THRESHOLDS
from tests.benchmarks.cases import CASES


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--scale", default=1.0, help="Multiplies the number of objects.")
def main(cases, scale):
    """Benchmark the engine with no API server."""
    gc.set_threshold(*GC_THRESHOLDS)
    for name in cases or CASES:
        for figure, value in CASES[name](scale).items():
            click.echo(f"{name:12}{value:>10,.1f}  {figure}")
        gc.collect()


main()
