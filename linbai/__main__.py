"""``python -m linbai``."""

from linbai.cli import run

if __name__ == "__main__":
    run()
