"""`python -m semodepth`, which is also what `torchrun -m semodepth` starts."""

from semodepth.cli.app import main

if __name__ == "__main__":
    main()
