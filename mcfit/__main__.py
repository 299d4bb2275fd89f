"""Run the command line as `python -m mcfit`."""

from mcfit.cli import main

if __name__ == "__main__":
    main(prog_name="mcfit")
