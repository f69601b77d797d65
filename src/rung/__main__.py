import sys

from rung._core.errors import MissingLibrary


def main() -> int:
    """The command of `rung-slim` too, which may lack what the command line needs."""
    try:
        from rung import cli

        return cli.main()
    except ModuleNotFoundError as error:
        print(f"Error: {MissingLibrary.of(error.name or '')}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
