"""`python -m ammd` is the `ammd` command."""

from ammd.cli import main

if __name__ == "__main__":
    main()
