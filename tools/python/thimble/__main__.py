"""`python -m thimble` is the command."""

from thimble._commands import thimble

thimble()
