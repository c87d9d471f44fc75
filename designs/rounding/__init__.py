"""From weights to whole runs, and from those to blocks."""
