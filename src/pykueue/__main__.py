"""`python -m pykueue` is the `pykueue` command."""

from pykueue.cli.main import main

main(prog_name="pykueue")
