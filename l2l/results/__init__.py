"""What a run leaves on disk, and reading it back."""

import l2l.sweep  # noqa: F401
