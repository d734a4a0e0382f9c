"""`python -m hintseg`, which is also how launchers such as torchrun start it."""

from hintseg.cli import main

main()
