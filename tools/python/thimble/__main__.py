"""`python -m thimble` is the command."""

from _thimble_commands import thimble

thimble()
