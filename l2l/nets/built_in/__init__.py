"""The built-in nets. Each is one `Rule`, whose docstring has its equations."""
