import click

from pykueue.manager.garbage import collect_everything, take_over_collection
from tests.benchmarks.cases import CASES
from tests.benchmarks.rig import Bench


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--scale", default=1.0, help="Multiplies the number of objects.")
@click.option("--real-sized", is_flag=True, help="Use a different 7 KiB template for each.")
@click.option("--reserving", is_flag=True, help="Have each ClusterQueue make reservations.")
def main(cases, scale, real_sized, reserving):
    """Benchmark the engine with no API server."""
    take_over_collection()
    Bench.real_sized, Bench.reserving = real_sized, reserving
    for name in cases or CASES:
        for figure, value in CASES[name](scale).items():
            click.echo(f"{name:12}{value:>10,.1f}  {figure}")
        collect_everything()


main()
