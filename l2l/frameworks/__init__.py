"""A saved net as an optimizer of another library."""
