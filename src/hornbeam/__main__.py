import sys

from hornbeam.cli import run

if __name__ == "__main__":
    sys.exit(run())
