"""`python -m noctule`."""

from noctule.commands import main

if __name__ == "__main__":
    main()
