"""`python -m soundproof`."""

from soundproof.cli import main

if __name__ == "__main__":
    main()
