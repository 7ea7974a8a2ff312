"""Run the command line as `python -m unwarp`."""

from unwarp.cli.main import main

main()
