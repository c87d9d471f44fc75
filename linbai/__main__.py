"""``python -m linbai``."""

from linbai.cli import main

if __name__ == "__main__":
    main()
