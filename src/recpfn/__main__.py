"""`python -m recpfn`, which is also how torchrun starts it."""

from recpfn.cli.app import main

main()
