"""Run lightning-gnn from a checkout: `python cli.py --help`."""

from lightning_gnn.commands import main

if __name__ == "__main__":
    main()
